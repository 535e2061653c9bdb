;; Converts floats to integers: toward zero, saturating, and with 0 for a NaN.
;;
;; Each shifts the significand down from the top of the integer. The unsigned ones leave the sign in the
;; exponent, so that a negative number counts as too large, and is then told apart like a NaN.

;; The saturated result: the least integer if the top bit of `sign` is set, and otherwise the greatest.
(func $i32_limit! (param $sign i32) (result i32)
  (i32.xor (i32.shr_s (local.get $sign) (i32.const 31)) (i32.const 0x7fffffff)))

(func $i64_limit! (param $sign i32) (result i64)
  (call $pair!
    (i32.xor (i32.shr_s (local.get $sign) (i32.const 31)) (i32.const -1)) (call $i32_limit! (local.get $sign))))

;; These two take any count that is not negative.
(func $i32_shift_out! (param $x i32) (param $count i32) (result i32)
  (select
    (i32.const 0) (call $shr_sat_u! (local.get $x) (local.get $count)) (i32.gt_u (local.get $count) (i32.const 31))))

(func $i64_shift_out! (param $x i64) (param $count i32) (result i64)
  (if (i32.gt_u (local.get $count) (i32.const 63)) (then (return (i64.const 0))))
  (i64.shr_u (local.get $x) (i64.extend_i32_u (local.get $count))))

(func $f32_to_i32 (export "f32_to_i32") (param $x i32) (result i32)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 158) (call $f32_exponent! (local.get $x))))
  (if (i32.le_s (local.get $shift) (i32.const 0))
    (then
      (call $cold!)
      (return (select (i32.const 0) (call $i32_limit! (local.get $x)) (call $f32_is_nan! (local.get $x))))))
  (call $i32_signed! (call $shr_sat_u! (call $f32_significand! (local.get $x)) (local.get $shift)) (local.get $x)))

(func $f32_to_u32 (export "f32_to_u32") (param $x i32) (result i32)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 158) (i32.shr_u (local.get $x) (i32.const 23))))
  (if (call $is_negative! (local.get $shift))
    (then
      (call $cold!) (return (select (i32.const 0) (i32.const -1) (i32.gt_u (local.get $x) (i32.const 0x7f800000))))))
  (call $shr_sat_u! (call $f32_significand! (local.get $x)) (local.get $shift)))

(func $f32_to_i64 (export "f32_to_i64") (param $x i32) (result i64)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 190) (call $f32_exponent! (local.get $x))))
  (if (i32.le_s (local.get $shift) (i32.const 0))
    (then
      (call $cold!)
      (return (select (i64.const 0) (call $i64_limit! (local.get $x)) (call $f32_is_nan! (local.get $x))))))
  (call $i64_signed!
    (call $i64_shift_out! (call $pair! (i32.const 0) (call $f32_significand! (local.get $x))) (local.get $shift))
    (local.get $x)))

(func $f32_to_u64 (export "f32_to_u64") (param $x i32) (result i64)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 190) (i32.shr_u (local.get $x) (i32.const 23))))
  (if (call $is_negative! (local.get $shift))
    (then
      (call $cold!) (return (select (i64.const 0) (i64.const -1) (i32.gt_u (local.get $x) (i32.const 0x7f800000))))))
  (call $i64_shift_out! (call $pair! (i32.const 0) (call $f32_significand! (local.get $x))) (local.get $shift)))

(func $f64_to_i32 (export "f64_to_i32") (param $x i64) (result i32)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 1054) (call $f64_exponent! (local.get $x))))
  (if (i32.le_s (local.get $shift) (i32.const 0))
    (then
      (call $cold!)
      (return
        (select (i32.const 0) (call $i32_limit! (call $high! (local.get $x))) (call $f64_is_nan! (local.get $x))))))
  (call $i32_signed!
    (call $i32_shift_out! (call $high! (call $f64_top_significand! (local.get $x))) (local.get $shift))
    (call $high! (local.get $x))))

(func $f64_to_u32 (export "f64_to_u32") (param $x i64) (result i32)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 1054) (i32.shr_u (call $high! (local.get $x)) (i32.const 20))))
  (if (call $is_negative! (local.get $shift))
    (then
      (call $cold!)
      (return (select (i32.const 0) (i32.const -1) (i64.gt_u (local.get $x) (i64.const 0x7ff00000_00000000))))))
  (call $i32_shift_out! (call $high! (call $f64_top_significand! (local.get $x))) (local.get $shift)))

(func $f64_to_i64 (export "f64_to_i64") (param $x i64) (result i64)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 1086) (call $f64_exponent! (local.get $x))))
  (if (i32.le_s (local.get $shift) (i32.const 0))
    (then
      (call $cold!)
      (return
        (select (i64.const 0) (call $i64_limit! (call $high! (local.get $x))) (call $f64_is_nan! (local.get $x))))))
  (call $i64_signed!
    (call $i64_shift_out! (call $f64_top_significand! (local.get $x)) (local.get $shift))
    (call $high! (local.get $x))))

(func $f64_to_u64 (export "f64_to_u64") (param $x i64) (result i64)
  (local $shift i32)
  (local.set $shift (i32.sub (i32.const 1086) (i32.shr_u (call $high! (local.get $x)) (i32.const 20))))
  (if (call $is_negative! (local.get $shift))
    (then
      (call $cold!)
      (return (select (i64.const 0) (i64.const -1) (i64.gt_u (local.get $x) (i64.const 0x7ff00000_00000000))))))
  (call $i64_shift_out! (call $f64_top_significand! (local.get $x)) (local.get $shift)))
