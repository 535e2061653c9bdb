;; Without --suspend. A call then needs nothing of the loader but its stamp.

(func $initialize! (param $instance i32) (result i32)
  (local $code i32)
  (if (local.tee $code (call $run (local.get $instance) (global.get $AT_INIT)))
    (then (call $set! (local.get $instance) (global.get $PREFIX_CALLABLE) (i32.const 0))))
  (local.get $code))
