;; Laid out as rustc does: a stack of 1 MiB, and then the data. A second segment lies far off.
(module
  (import "host" "disturb" (func $disturb))
  (memory (export "memory") 17 1000)
  (data (i32.const 0x100000) "constants that stay in flash")
  (data (i32.const 0x1080fe) "over")
  (data $later "passive")
  (func (export "load") (param i32) (result i64) (i64.load (local.get 0)))
  (func (export "store") (param i32 i64) (i64.store (local.get 0) (local.get 1)))
  (func (export "store_vector") (param i32 i64) (v128.store (local.get 0) (i64x2.splat (local.get 1))))
  (func (export "copy") (param i32 i32 i32) (memory.copy (local.get 0) (local.get 1) (local.get 2)))
  (func (export "fill") (param i32 i32 i32) (memory.fill (local.get 0) (local.get 1) (local.get 2)))
  (func (export "unpack") (param i32) (memory.init $later (local.get 0) (i32.const 0) (i32.const 7)))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "constant") (param i32) (result i32) (i32.load8_u offset=0x100000 (local.get 0)))

  ;; Counts in one word, while writes elsewhere move it.
  (func (export "count") (param $at i32) (param $times i32) (result i32)
    (loop $again
      (i32.store (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 1)))
      (if (i32.and (local.get $times) (i32.const 1))
        (then (i32.store8 (i32.mul (local.get $times) (i32.const 1000)) (i32.const 1))))
      (i32.store (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 1)))
      (br_if $again (local.tee $times (i32.sub (local.get $times) (i32.const 1)))))
    (call $disturb)
    (i32.store (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 1)))
    (i32.load (local.get $at))))
