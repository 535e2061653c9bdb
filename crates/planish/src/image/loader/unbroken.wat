;; Without --suspend. A call then needs nothing of the loader but its stamp.

(func $init (param $instance i32) (param $image i32) (result i32)
  (local $header i32) (local $code i32)
  (local.set $header (call $get! (local.get $image) (global.get $IMAGE_HEADER)))
  (if (i32.eqz (local.tee $code (call $prepare! (local.get $instance) (local.get $image) (local.get $header))))
    (then
      (if (local.tee $code (call $call1! (call $part! (local.get $header) (global.get $AT_INIT)) (local.get $instance)))
        (then (call $set! (local.get $instance) (global.get $PREFIX_CALLABLE) (i32.const 0))))))
  (local.get $code))
