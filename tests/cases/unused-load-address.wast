;; A load of which no bit is used must not run with an address whose mask has been dropped as unused too.
(module
  (memory 1 1)
  (func (export "shifted_out") (param i32) (result i32)
    (i32.store8 (i32.const 0) (i32.shl (i32.load (i32.and (local.get 0) (i32.const 0xfc))) (i32.const 8)))
    (i32.load (i32.const 0))))
(assert_return (invoke "shifted_out" (i32.const 0x70000000)) (i32.const 0))
