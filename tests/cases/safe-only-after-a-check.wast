;; A check that has passed can be all that makes a later operation safe, so that operation must not run ahead of it,
;; even where the check is a load that is folded into a later user.

;; The memory in the middle keeps the third from lying next to the guard pages of the first.
(module
  (memory 1 1) (memory (export "between") i64 1) (memory 16 16)
  (func (export "load") (param i32) (result i32)
    (drop (i32.load 0 (local.get 0)))
    (i32.load 2 (local.get 0))))
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0))
(assert_trap (invoke "load" (i32.const 0x40000000)) "out of bounds memory access")
(assert_trap (invoke "load" (i32.const 0xfff00000)) "out of bounds memory access")

(module
  (memory 1 1) (memory $wide i64 8 8)
  (func (export "divide") (param $p i32) (result i32)
    (i32.add (i32.load (local.get $p)) (i32.div_u (i32.const 7) (i32.add (local.get $p) (i32.const 1)))))
  (func (export "divide_lanes") (param $p i32) (result i32)
    (i32x4.bitmask (i32x4.add (v128.load (local.get $p))
      (i32x4.splat (i32.div_u (i32.const -1) (i32.add (local.get $p) (i32.const 1)))))))
  (func (export "sum") (param $p i32) (result i32)
    (i32.add (i32.load (local.get $p))
      (i32.load8_u $wide (i64.shl (i64.extend_i32_u (local.get $p)) (i64.const 3))))))
(assert_return (invoke "divide" (i32.const 0)) (i32.const 7))
(assert_trap (invoke "divide" (i32.const -1)) "out of bounds memory access")
(assert_return (invoke "divide_lanes" (i32.const 0)) (i32.const 15))
(assert_trap (invoke "divide_lanes" (i32.const -1)) "out of bounds memory access")
(assert_return (invoke "sum" (i32.const 65532)) (i32.const 0))
(assert_trap (invoke "sum" (i32.const 0xf0000000)) "out of bounds memory access")
