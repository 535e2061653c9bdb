(module
  ;; Calls "nest", and ignores its trap.
  (import "host" "try" (func $try (param i32)))
  (memory 1 1)
  ;; Neither global has a name. The first is a counter, which a trap must leave alone.
  (global (mut i32) (i32.const 16000000))
  (global (mut i32) (i32.const 65520))

  (func $eat (param $n i32)
    (global.set 1 (i32.sub (global.get 1) (i32.const 30480)))
    (if (i32.eq (local.get $n) (i32.const 1)) (then unreachable))
    (if (local.get $n) (then (call $eat (i32.sub (local.get $n) (i32.const 1)))))
    (global.set 1 (i32.add (global.get 1) (i32.const 30480))))
  (func $count (global.set 0 (i32.sub (global.get 0) (i32.const 16))))

  ;; Left unrestored, the frames of 113 levels would take the pointer round to just past the memory.
  (func (export "nest") (param $levels i32)
    (call $count)
    (if (i32.gt_u (local.get $levels) (i32.const 1)) (then (call $try (i32.sub (local.get $levels) (i32.const 1)))))
    (call $eat (i32.const 1247)))
  (func (export "swap") (param $levels i32) (result i32) (local $old i32)
    (call $try (local.get $levels))
    (local.set $old (i32.load (global.get 1)))
    (i32.store (global.get 1) (i32.const 0x41414141))
    (local.get $old))

  ;; Within a frame, makes a call that traps. Then it traps too, or gives the pointer.
  (func (export "framed") (param $traps i32) (result i32) (local $frame i32)
    (global.set 1 (local.tee $frame (i32.sub (global.get 1) (i32.const 48))))
    (call $try (i32.const 1))
    (if (local.get $traps) (then unreachable))
    (global.get 1)
    (global.set 1 (i32.add (local.get $frame) (i32.const 48))))
  (func (export "top") (result i32) (global.get 1))
  (func (export "counter") (result i32) (global.get 0)))
