(module
  (import "host" "tell" (func $tell (param i32)))
  (import "host" "ask" (func $ask (param i32) (result i32)))
  (func (export "once") (param $value i32) (result i32) (call $ask (local.get $value)))
  (func (export "tell") (param $trips i32) (result i32)
    (loop $again
      (call $tell (local.get $trips))
      (br_if $again (local.tee $trips (i32.sub (local.get $trips) (i32.const 1)))))
    (local.get $trips))
  (func (export "ask") (param $trips i32) (result i32)
    (loop $again (br_if $again (local.tee $trips (i32.sub (call $ask (local.get $trips)) (i32.const 1)))))
    (local.get $trips)))
