;; A float that is at least minus infinity may still be minus infinity.
(module
  (func (export "f32") (param $x f32) (result i32)
    (if (i32.and (f32.lt (local.get $x) (f32.const 10)) (f32.ge (local.get $x) (f32.const -inf)))
      (then
        (if (f32.le (local.get $x) (f32.const -inf)) (then unreachable))
        (return (i32.const 1))))
    (i32.const 0))
  (func (export "f64") (param $x f64) (result i32)
    (if (i32.and (f64.lt (local.get $x) (f64.const 10)) (f64.ge (local.get $x) (f64.const -inf)))
      (then
        (if (f64.le (local.get $x) (f64.const -inf)) (then unreachable))
        (return (i32.const 1))))
    (i32.const 0)))
(assert_trap (invoke "f32" (f32.const -inf)) "unreachable")
(assert_return (invoke "f32" (f32.const 0)) (i32.const 1))
(assert_return (invoke "f32" (f32.const nan)) (i32.const 0))
(assert_trap (invoke "f64" (f64.const -inf)) "unreachable")
(assert_return (invoke "f64" (f64.const 0)) (i32.const 1))
(assert_return (invoke "f64" (f64.const nan)) (i32.const 0))
