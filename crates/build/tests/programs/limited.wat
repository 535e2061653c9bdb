;; Laid out as rustc does: a stack of 1 MiB, and then the data.
(module
  (import "host" "spinning" (func $spinning))
  (memory (export "memory") 17)
  (global $__stack_pointer (mut i32) (i32.const 1048576))
  (global (export "__heap_base") i32 (i32.const 1048592))
  (data (i32.const 1048576) "hello")
  (func (export "load") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "count") (param i32)
    (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
  (func (export "spin") (call $spinning) (loop (br 0))))
