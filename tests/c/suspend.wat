(module
  (import "host" "ask" (func $ask (param i32 f64) (result i32 i64)))
  (memory (export "memory") 1 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (global $flag (export "flag") (mut i32) (i32.const 0))
  (global $constructed (mut i32) (i32.const 0))

  (func $start (global.set $constructed (call $count (i32.const 10))))
  (start $start)
  (func (export "_initialize")
    (call $ask (i32.const 5) (f64.const 0.5))
    drop
    (global.set $constructed (i32.add (global.get $constructed))))
  (func (export "constructed") (result i32) (global.get $constructed))
  (func (export "top") (result i32) (global.get $__stack_pointer))

  (func $count (export "count") (param $n i32) (result i32) (local $sum i32)
    (loop $again
      (local.set $sum (i32.add (local.get $sum) (local.get $n)))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum))

  ;; Each level keeps its number in a frame of the guest's, and the deepest asks.
  (func $descend (export "descend") (param $depth i32) (result i32) (local $frame i32) (local $below i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 16))))
    (i32.store (local.get $frame) (local.get $depth))
    (local.set $below
      (if (result i32) (local.get $depth)
        (then (call $descend (i32.sub (local.get $depth) (i32.const 1))))
        (else (call $ask (i32.const 100) (f64.const 0.5)) i32.wrap_i64 i32.add)))
    (local.set $below (i32.add (local.get $below) (i32.load (local.get $frame))))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 16)))
    (local.get $below))

  (func $plunge (export "plunge") (param $depth i32) (result i32)
    (if (result i32) (local.get $depth)
      (then (i32.add (i32.const 1) (call $plunge (i32.sub (local.get $depth) (i32.const 1)))))
      (else (call $ask (i32.const 1) (f64.const 0.5)) drop)))

  (func (export "halve") (param $x f32) (param $n i32) (result f32)
    (loop $again
      (local.set $x (f32.mul (local.get $x) (f32.const 0.5)))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $x))

  (func (export "fill") (param $byte i32) (memory.fill (i32.const 8192) (local.get $byte) (i32.const 1280)))

  ;; These two end only when the host writes.
  (func (export "await_word") (param $address i32) (result i32) (local $word i32)
    (drop (i32.load (local.get $address)))
    (loop $again (br_if $again (i32.eqz (local.tee $word (i32.load (local.get $address))))))
    (local.get $word))
  (func (export "await_flag") (result i32)
    (loop $again (br_if $again (i32.eqz (global.get $flag))))
    (global.get $flag))

  ;; Its pointers, and its last arguments, are on the caller's stack. A tail call has the signature of its pointers.
  (func (export "many") (param i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32 i32 i32 i32 i32 i32 i32 i32 i32)
    (call $ask (i32.const 0) (f64.const 0.5))
    drop drop
    (local.get 8) (local.get 7) (local.get 6) (local.get 5) (local.get 4) (local.get 3) (local.get 2) (local.get 1)
    (local.get 0))
  (type $long (func (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (func $last (type $long) (global.set $flag (local.get 17)))
  (func (export "relay") (param i32)
    (return_call $last (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)
      (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)
      (i32.const 0) (i32.const 0) (local.get 0))))
