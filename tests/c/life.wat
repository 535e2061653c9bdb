(module
  (memory (export "memory") 16)
  (global $runs (mut i32) (i32.const 0))
  (start $start)
  (func $start (global.set $runs (i32.const 1)))
  (func (export "_initialize") (global.set $runs (i32.mul (global.get $runs) (i32.const 10))))
  (func (export "runs") (result i32) (global.get $runs))
  (func (export "spin") (loop $again (br $again))))
