;; A check of the first memory proves an access to the third safe, so that access must wait for it.
;; The memory between them keeps the third from lying next to the first one's guard pages.
(module
  (memory 1 1) (memory (export "between") i64 1) (memory 16 16)
  (func (export "load") (param i32) (result i32)
    (drop (i32.load 0 (local.get 0)))
    (i32.load 2 (local.get 0))))
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0))
(assert_trap (invoke "load" (i32.const 0x40000000)) "out of bounds memory access")
(assert_trap (invoke "load" (i32.const 0xfff00000)) "out of bounds memory access")
