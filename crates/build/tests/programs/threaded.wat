(module
  (import "host" "ask" (func $ask (param i32) (result i32)))
  (memory 1 1)
  (data (i32.const 0) "\01")
  (func $sum (export "sum") (param i32) (result i32)
    (if (result i32) (local.get 0)
      (then (i32.add (call $ask (local.get 0)) (call $sum (i32.sub (local.get 0) (i32.const 1)))))
      (else (i32.const 0)))))
