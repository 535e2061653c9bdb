;; profiled-1.profile is of `run` with 100. A change to this module's code would leave that file without one.
(module
  (memory 1)
  (func $classify (param $n i32) (result i32)
    (block $other
      (block $one
        (block $even (br_table $even $one $even $other (i32.and (local.get $n) (i32.const 3))))
        (return (i32.const 10)))
      (return (i32.const 20)))
    (i32.const 30))
  (func $scramble (export "scramble") (param $at i32) (param $end i32)
    (loop $next
      (i32.store (local.get $at) (i32.div_u (i32.load offset=4 (local.get $at)) (i32.const 7)))
      (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (local.get $end)))))
  (func (export "run") (param $n i32) (result i32) (local $i i32) (local $sum i32)
    (if (i32.lt_s (local.get $n) (i32.const 0))
      (then
        (call $scramble (i32.const 0) (i32.sub (i32.const 0) (local.get $n)))
        (return (i32.trunc_f32_s (f32.const -1.5)))))
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (call $classify (local.get $i))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (if (i32.eq (local.get $n) (i32.wrap_i64 (i64.const 8)))
      (then (unreachable) (br_if 0 (i32.const 1))))
    (local.get $sum)))
