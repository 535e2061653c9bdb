;; `record-N.o` is this module as `planish compile --target cortex-m4f --fuel` wrote it, with version N of the record.
;; No such file is ever written again.
(module
  (import "env" "log" (func $log (param i32)))
  (memory (export "memory") 1)
  (global $sp (mut i32) (i32.const 4096))
  (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
  (func (export "framed") (param $value i32) (result i32) (local $frame i32)
    (global.set $sp (local.tee $frame (i32.sub (global.get $sp) (i32.const 16))))
    (i32.store offset=12 (local.get $frame) (local.get $value))
    (call $log (local.get $frame))
    (i32.div_u (i32.const 1000) (i32.load offset=12 (local.get $frame)))
    (global.set $sp (i32.add (local.get $frame) (i32.const 16)))))
