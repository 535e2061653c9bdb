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

;; The same, for an instance whose stamp is known to hold.
(func $header! (param $instance i32) (result i32)
  (call $get! (call $get! (local.get $instance) (global.get $PREFIX_IMAGE)) (global.get $IMAGE_HEADER)))

(func $set_stamps! (param $instance i32) (param $stamp i32)
  (call $set! (local.get $instance) (global.get $PREFIX_STAMP) (local.get $stamp))
  (call $set! (local.get $instance) (global.get $PREFIX_CALLABLE) (local.get $stamp)))

;; Clears the words from one offset up to another, which is greater.
(func $clear (param $base i32) (param $start i32) (param $end i32)
  (loop $words
    (call $set! (local.get $base) (local.tee $end (i32.sub (local.get $end) (i32.const 4))) (i32.const 0))
    (br_if $words (i32.ne (local.get $end) (local.get $start)))))

(func $init (param $instance i32) (param $image i32) (result i32)
  (local $header i32)
  (if (i32.eqz (local.tee $header (call $get! (local.get $image) (global.get $IMAGE_HEADER))))
    (then (return (global.get $NOT_OPEN))))
  (if (i32.eqz (local.get $instance)) (then (return (global.get $OUT_OF_MEMORY))))
  (if (i32.and (local.get $instance) (i32.const 7)) (then (return (global.get $MISALIGNED))))
  (call $set! (local.get $instance) (global.get $PREFIX_IMAGE) (local.get $image))
  (call $set_stamps! (local.get $instance) (call $get! (local.get $image) (global.get $IMAGE_STAMP)))
  ;; The code must not see what the RAM held before. It may read the fuel too, which stays only if the host has set it.
  (call $clear (local.get $instance)
    (select (i32.add (global.get $PREFIX_FUEL_SEAL) (i32.const 4)) (global.get $PREFIX_FUEL)
      (i32.eq (call $get! (local.get $instance) (global.get $PREFIX_FUEL_SEAL))
        (i32.xor (local.get $instance) (global.get $SEAL))))
    (call $get! (local.get $header) (global.get $AT_RAM)))
  ;; NAME_open has found them all.
  (drop (call $bind (local.get $image) (local.get $header) (i32.add (local.get $instance) (global.get $PREFIX_IMPORTS))))
  (call $initialize! (local.get $instance)))

(func $deinit (param $instance i32)
  (if (i32.eqz (local.get $instance)) (then (return)))
  (if (call $header_of (local.get $instance) (global.get $PREFIX_STAMP))
    (then (drop (call $run (local.get $instance) (global.get $AT_DEINIT)))))
  (call $set_stamps! (local.get $instance) (i32.const 0))
  ;; Otherwise whatever the RAM is used for next could pass for fuel.
  (call $set! (local.get $instance) (global.get $PREFIX_FUEL_SEAL) (i32.const 0)))

(func $exit_status (param $instance i32) (result i32)
  (local $word i32)
  (if (local.tee $word (call $header_of (local.get $instance) (global.get $PREFIX_STAMP)))
    (then
      (if (local.tee $word (call $get! (local.get $word) (global.get $AT_EXIT_STATUS_AT)))
        (then (local.set $word (call $get! (local.get $instance) (local.get $word)))))))
  (local.get $word))
