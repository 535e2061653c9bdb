;; Comparisons, minima and maxima of floats.
;;
;; As unsigned integers, two floats are in order if neither is negative, and otherwise in reverse order.
;; NaNs lie beyond the infinities. So if `a` comes before `b`, only two cases of a NaN are left to rule
;; out: `a` beyond -infinity, and `b` beyond +infinity.

(func $f32_eq (export "f32_eq") (param $a i32) (param $b i32) (result i32)
  (if (i32.eq (local.get $a) (local.get $b))
    (then (return (i32.eqz (call $f32_is_nan! (local.get $a))))))
  (call $f32_both_zero! (local.get $a) (local.get $b)))

(func $f32_lt (export "f32_lt") (param $a i32) (param $b i32) (result i32)
  (block $false
    (br_if $false (i32.gt_s (local.get $b) (i32.const 0x7f800000)))
    (if (i32.eqz (call $f32_either_negative! (local.get $a) (local.get $b)))
      (then (return (i32.lt_u (local.get $a) (local.get $b)))))
    (br_if $false (i32.le_u (local.get $a) (local.get $b)))
    (br_if $false (i32.gt_u (local.get $a) (i32.const 0xff800000)))
    (return (i32.eqz (call $f32_both_zero! (local.get $a) (local.get $b)))))
  (i32.const 0))

(func $f32_le (export "f32_le") (param $a i32) (param $b i32) (result i32)
  (if (i32.gt_s (local.get $b) (i32.const 0x7f800000))
    (then (call $cold!) (return (i32.const 0))))
  (if (i32.eqz (call $f32_either_negative! (local.get $a) (local.get $b)))
    (then (return (i32.le_u (local.get $a) (local.get $b)))))
  (if (i32.lt_u (local.get $a) (local.get $b))
    (then (return (call $f32_both_zero! (local.get $a) (local.get $b)))))
  (i32.le_u (local.get $a) (i32.const 0xff800000)))

(func $f32_min (export "f32_min") (param $a i32) (param $b i32) (result i32)
  (if (i32.or (call $f32_is_nan! (local.get $a)) (call $f32_is_nan! (local.get $b)))
    (then (call $cold!) (return (call $f32_nan!))))
  (select (local.get $a) (local.get $b) (call $f32_precedes! (local.get $a) (local.get $b))))

(func $f32_max (export "f32_max") (param $a i32) (param $b i32) (result i32)
  (if (i32.or (call $f32_is_nan! (local.get $a)) (call $f32_is_nan! (local.get $b)))
    (then (call $cold!) (return (call $f32_nan!))))
  (select (local.get $b) (local.get $a) (call $f32_precedes! (local.get $a) (local.get $b))))

;; Orders two different numbers, with -0 before +0.
(func $f32_precedes! (param $a i32) (param $b i32) (result i32)
  (i32.xor (i32.lt_u (local.get $a) (local.get $b)) (call $f32_either_negative! (local.get $a) (local.get $b))))

(func $f32_either_negative! (param $a i32) (param $b i32) (result i32)
  (call $is_negative! (i32.or (local.get $a) (local.get $b))))

(func $f32_both_zero! (param $a i32) (param $b i32) (result i32)
  (i32.eqz (call $f32_abs! (i32.or (local.get $a) (local.get $b)))))

(func $f64_eq (export "f64_eq") (param $a i64) (param $b i64) (result i32)
  (if (i64.eq (local.get $a) (local.get $b))
    (then (return (i32.eqz (call $f64_is_nan! (local.get $a))))))
  (call $f64_both_zero! (local.get $a) (local.get $b)))

(func $f64_lt (export "f64_lt") (param $a i64) (param $b i64) (result i32)
  (block $false
    (br_if $false (i64.gt_s (local.get $b) (i64.const 0x7ff00000_00000000)))
    (if (i32.eqz (call $f64_either_negative! (local.get $a) (local.get $b)))
      (then (return (i64.lt_u (local.get $a) (local.get $b)))))
    (br_if $false (i64.le_u (local.get $a) (local.get $b)))
    (br_if $false (i64.gt_u (local.get $a) (i64.const 0xfff00000_00000000)))
    (return (i32.eqz (call $f64_both_zero! (local.get $a) (local.get $b)))))
  (i32.const 0))

(func $f64_le (export "f64_le") (param $a i64) (param $b i64) (result i32)
  (if (i64.gt_s (local.get $b) (i64.const 0x7ff00000_00000000))
    (then (call $cold!) (return (i32.const 0))))
  (if (i32.eqz (call $f64_either_negative! (local.get $a) (local.get $b)))
    (then (return (i64.le_u (local.get $a) (local.get $b)))))
  (if (i64.lt_u (local.get $a) (local.get $b))
    (then (return (call $f64_both_zero! (local.get $a) (local.get $b)))))
  (i64.le_u (local.get $a) (i64.const 0xfff00000_00000000)))

(func $f64_min (export "f64_min") (param $a i64) (param $b i64) (result i64)
  (if (i32.or (call $f64_is_nan! (local.get $a)) (call $f64_is_nan! (local.get $b)))
    (then (call $cold!) (return (call $f64_nan!))))
  (select (local.get $a) (local.get $b) (call $f64_precedes! (local.get $a) (local.get $b))))

(func $f64_max (export "f64_max") (param $a i64) (param $b i64) (result i64)
  (if (i32.or (call $f64_is_nan! (local.get $a)) (call $f64_is_nan! (local.get $b)))
    (then (call $cold!) (return (call $f64_nan!))))
  (select (local.get $b) (local.get $a) (call $f64_precedes! (local.get $a) (local.get $b))))

;; Orders two different numbers, with -0 before +0.
(func $f64_precedes! (param $a i64) (param $b i64) (result i32)
  (i32.xor (i64.lt_u (local.get $a) (local.get $b)) (call $f64_either_negative! (local.get $a) (local.get $b))))

(func $f64_either_negative! (param $a i64) (param $b i64) (result i32)
  (call $is_negative! (call $high! (i64.or (local.get $a) (local.get $b)))))

(func $f64_both_zero! (param $a i64) (param $b i64) (result i32)
  (i64.eqz (call $f64_abs! (i64.or (local.get $a) (local.get $b)))))
