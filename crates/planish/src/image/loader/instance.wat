;; The life of an instance. Its prefix has two copies of its image's stamp. That in $PREFIX_CALLABLE is 0 once
;; initialization has failed, since the code then relies on fields that it may not have set.

;; The header of the instance's image, if the stamp at an offset in the prefix holds, and otherwise 0.
(func $header_of (param $instance i32) (param $offset i32) (result i32)
  (local $stamp i32) (local $image i32)
  (if (local.tee $stamp (call $get! (local.get $instance) (local.get $offset)))
    (then
      (local.set $image (call $get! (local.get $instance) (global.get $PREFIX_IMAGE)))
      (if (i32.eq (local.get $stamp) (call $get! (local.get $image) (global.get $IMAGE_STAMP)))
        (then (return (call $get! (local.get $image) (global.get $IMAGE_HEADER)))))))
  (i32.const 0))

(func $set_stamps! (param $instance i32) (param $stamp i32)
  (call $set! (local.get $instance) (global.get $PREFIX_STAMP) (local.get $stamp))
  (call $set! (local.get $instance) (global.get $PREFIX_CALLABLE) (local.get $stamp)))

;; All of NAME_init up to the call of the image's own initializer.
(func $prepare! (param $instance i32) (param $image i32) (param $header i32) (result i32)
  (if (i32.eqz (local.get $header)) (then (return (global.get $NOT_OPEN))))
  (if (i32.eqz (local.get $instance)) (then (return (global.get $OUT_OF_MEMORY))))
  (if (i32.and (local.get $instance) (i32.const 7)) (then (return (global.get $MISALIGNED))))
  (call $set! (local.get $instance) (global.get $PREFIX_IMAGE) (local.get $image))
  (call $set_stamps! (local.get $instance) (call $get! (local.get $image) (global.get $IMAGE_STAMP)))
  ;; NAME_open has found them all.
  (drop (call $bind (local.get $image) (local.get $header) (i32.add (local.get $instance) (global.get $PREFIX_IMPORTS))))
  (i32.const 0))

(func $deinit (param $instance i32)
  (local $header i32)
  (if (i32.eqz (local.get $instance)) (then (return)))
  (if (local.tee $header (call $header_of (local.get $instance) (global.get $PREFIX_STAMP)))
    (then (drop (call $call1! (call $part! (local.get $header) (global.get $AT_DEINIT)) (local.get $instance)))))
  (call $set_stamps! (local.get $instance) (i32.const 0)))

(func $exit_status (param $instance i32) (result i32)
  (local $word i32)
  (if (local.tee $word (call $header_of (local.get $instance) (global.get $PREFIX_STAMP)))
    (then
      (if (local.tee $word (call $get! (local.get $word) (global.get $AT_EXIT_STATUS_AT)))
        (then (local.set $word (call $get! (local.get $instance) (local.get $word)))))))
  (local.get $word))
