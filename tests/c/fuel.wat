(module
  (import "host" "visit" (func $visit (param i32)))
  (memory 1)
  (global $trips (mut i32) (i32.const 0))
  (start $start)
  (func $start (call $count (i32.const 4)))

  ;; One unit for the call, and one for each of its n trips.
  (func $count (export "count") (param $n i32)
    (global.set $trips (i32.const 0))
    (loop $again
      (global.set $trips (i32.add (global.get $trips) (i32.const 1)))
      (br_if $again (i32.lt_u (global.get $trips) (local.get $n)))))
  (func (export "trips") (result i32) (global.get $trips))

  (func $fib (export "fib") (param $n i32) (result i32)
    (if (result i32) (i32.lt_u (local.get $n) (i32.const 2))
      (then (local.get $n))
      (else (i32.add (call $fib (i32.sub (local.get $n) (i32.const 1))) (call $fib (i32.sub (local.get $n) (i32.const 2)))))))

  (func (export "spin") (loop $again (br $again)))
  (func $ping (export "ping") (return_call $pong))
  (func $pong (return_call $ping))

  ;; Its stores leave memory on trip 17.
  (func (export "overrun") (local $at i32)
    (loop $again
      (i32.store (local.get $at) (local.get $at))
      (local.set $at (i32.add (local.get $at) (i32.const 4096)))
      (br $again)))

  (func (export "tour") (param $n i32) (local $i i32)
    (loop $again
      (call $visit (local.get $i))
      (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))

  ;; Keeps every register busy across the end of a slice.
  (func (export "mix") (param $n i32) (result i32)
    (local $a i32) (local $b i32) (local $c i32) (local $d i32) (local $e i32) (local $f i32) (local $g i32)
    (local $h i32) (local $i i32) (local $j i32) (local $k i32) (local $l i32) (local $x f32)
    (loop $again
      (local.set $a (i32.add (local.get $a) (i32.xor (local.get $l) (local.get $n))))
      (local.set $b (i32.add (local.get $b) (local.get $a))) (local.set $c (i32.xor (local.get $c) (local.get $b)))
      (local.set $d (i32.add (local.get $d) (local.get $c))) (local.set $e (i32.xor (local.get $e) (local.get $d)))
      (local.set $f (i32.add (local.get $f) (local.get $e))) (local.set $g (i32.xor (local.get $g) (local.get $f)))
      (local.set $h (i32.add (local.get $h) (local.get $g))) (local.set $i (i32.xor (local.get $i) (local.get $h)))
      (local.set $j (i32.add (local.get $j) (local.get $i))) (local.set $k (i32.xor (local.get $k) (local.get $j)))
      (local.set $l (i32.add (local.get $l) (local.get $k)))
      (local.set $x (f32.add (local.get $x) (f32.const 1)))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (i32.add (local.get $l) (i32.trunc_f32_u (local.get $x)))))
