;; A jump whose way through a join is decided may not skip the join while later code uses a value merged there,
;; however often the join also passes that value on.
(module
  (global $seen (mut i32) (i32.const 0))
  (func (export "thread") (param $a i32) (param $b i32) (param $c i32) (result i32)
    (local $merged i32) (local $x i32) (local $y i32)
    (block $done
      (block $copy
        (block $join
          (if (local.get $a) (then (local.set $merged (i32.const 1)) (local.set $b (i32.const 1)) (br $join)))
          (local.set $merged (i32.add (local.get $c) (i32.const 5))))
        (local.set $x (local.get $merged))
        (br_if $copy (local.get $b))
        (global.set $seen (local.get $c))
        (local.set $x (i32.const 3))
        (br_if $copy (local.get $c))
        (local.set $x (i32.const 8))
        (local.set $y (i32.const 9))
        (br $done))
      (local.set $y (local.get $x)))
    (i32.add (i32.mul (local.get $x) (i32.const 100)) (i32.mul (local.get $merged) (local.get $y)))))
(assert_return (invoke "thread" (i32.const 1) (i32.const 0) (i32.const 0)) (i32.const 101))
(assert_return (invoke "thread" (i32.const 0) (i32.const 1) (i32.const 0)) (i32.const 525))
