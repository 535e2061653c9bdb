(module
  (import "host" "visit" (func $visit))
  (memory (export "memory") 1)
  (table funcref (elem $first $second $third $fourth $fifth))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))

  ;; Recurses so deep, and then visits the host.
  (func $down (export "down") (param $depth i32) (result i32)
    (if (result i32) (local.get $depth)
      (then (i32.rotl (call $down (i32.sub (local.get $depth) (i32.const 1))) (local.get $depth)))
      (else (call $visit) (i32.const 1))))

  ;; Each kind of indirect branch.
  (func $first (param i32) (result i32) (i32.const 1))
  (func $second (param i32) (result i32) (i32.const 2))
  (func $third (param i32) (result i32) (i32.const 3))
  (func $fourth (param i32) (result i32) (i32.const 4))
  (func $fifth (param i32) (result i32) (return_call_indirect (param i32) (result i32) (i32.const 0) (local.get 0)))
  (func (export "dispatch") (param $case i32) (result i32)
    (block (block (block (block (block (block (block (block (br_table 0 1 2 3 4 5 6 7 (local.get $case)))
      (return (i32.load (i32.const 0)))) (return (i32.load (i32.const 4)))) (return (i32.load8_u (i32.const 8))))
      (return (i32.load16_u (i32.const 12)))) (return (i32.load (i32.const 16)))) (return (i32.load (i32.const 20))))
      (return (i32.load (i32.const 24))))
    (call_indirect (param i32) (result i32) (i32.const 1) (i32.sub (local.get $case) (i32.const 7)))))
