;; A stack below the data, so that it can be cut, and a second memory of 64-bit addresses.
(module
  (memory $main (export "memory") 2 3)
  (memory $wide i64 10 10 (pagesize 1))
  (global $__stack_pointer (mut i32) (i32.const 65536))
  (global (export "__heap_base") i32 (i32.const 65552))
  (data (i32.const 65536) "firmware")
  (func (export "peek") (param i32) (result i32) (i32.load $main (local.get 0)))
  (func (export "peek_wide") (param i64) (result i32) (i32.load $wide (local.get 0)))
  (func (export "grow") (result i32) (memory.grow $main (i32.const 1))))
