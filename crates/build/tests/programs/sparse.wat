(module
  (import "host" "answer" (func $answer))
  (memory (export "memory") 17)
  (data (i32.const 1048576) "hello")
  (func (export "load") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "ask") (result i32) (call $answer) (i32.load8_u (i32.const 100))))
