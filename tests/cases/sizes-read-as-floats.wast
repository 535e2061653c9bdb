;; A size, which the isolation check follows, may be loaded straight into a float or a vector.
(module
  (memory i64 5 100 (pagesize 1))
  (table 3 10 funcref)
  (func (export "grow") (drop (memory.grow (i64.const 2))) (drop (table.grow (ref.null func) (i32.const 1))))
  (func (export "bits") (result f64) (f64.reinterpret_i64 (memory.size)))
  (func (export "number") (result f64) (f64.convert_i64_s (memory.size)))
  (func (export "lanes") (result i64) (i64x2.extract_lane 1 (i64x2.abs (i64x2.splat (memory.size)))))
  (func (export "slots") (result f32) (f32.reinterpret_i32 (table.size))))
(assert_return (invoke "grow"))
(assert_return (invoke "bits") (f64.const 0x7p-1074))
(assert_return (invoke "number") (f64.const 7))
(assert_return (invoke "lanes") (i64.const 7))
(assert_return (invoke "slots") (f32.const 0x4p-149))
