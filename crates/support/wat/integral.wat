;; Rounds floats to whole numbers. Each adds to the bits of the fraction and then clears them. A carry
;; into the exponent is just what the next power of two needs.

;; The mask of the bits that are worth less than 1, for an exponent with both integer and fraction bits.
(func $f32_fraction_mask! (param $exponent i32) (result i32)
  (i32.shr_u (i32.const 0x7fffff) (i32.sub (local.get $exponent) (i32.const 127))))

;; The result for an `x` too large to have a fraction: `x` itself, or the canonical NaN.
(func $f32_whole! (param $x i32) (result i32)
  (select (call $f32_nan!) (local.get $x) (call $f32_is_nan! (local.get $x))))

(func $f32_trunc (export "f32_trunc") (param $x i32) (result i32)
  (local $exponent i32)
  (local.set $exponent (call $f32_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 150))
    (then (call $cold!) (return (call $f32_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 127))
    (then (return (i32.and (local.get $x) (i32.const 0x80000000)))))
  (i32.and (local.get $x) (i32.xor (call $f32_fraction_mask! (local.get $exponent)) (i32.const -1))))

(func $f32_floor (export "f32_floor") (param $x i32) (result i32)
  (local $exponent i32) (local $mask i32)
  (local.set $exponent (call $f32_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 150))
    (then (call $cold!) (return (call $f32_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 127))
    (then
      (if (i32.gt_u (local.get $x) (i32.const 0x80000000)) (then (return (i32.const 0xbf800000))))
      (return (i32.and (local.get $x) (i32.const 0x80000000)))))
  (local.set $mask (call $f32_fraction_mask! (local.get $exponent)))
  (i32.and
    (i32.add (local.get $x) (i32.and (local.get $mask) (i32.shr_s (local.get $x) (i32.const 31))))
    (i32.xor (local.get $mask) (i32.const -1))))

(func $f32_ceil (export "f32_ceil") (param $x i32) (result i32)
  (i32.xor (call $f32_floor (i32.xor (local.get $x) (i32.const 0x80000000))) (i32.const 0x80000000)))

(func $f32_nearest (export "f32_nearest") (param $x i32) (result i32)
  (local $exponent i32) (local $mask i32) (local $odd i32)
  (local.set $exponent (call $f32_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 150))
    (then (call $cold!) (return (call $f32_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 127))
    (then
      (return
        (i32.or (i32.and (local.get $x) (i32.const 0x80000000))
          (select (i32.const 0x3f800000) (i32.const 0)
            (i32.gt_u (call $f32_abs! (local.get $x)) (i32.const 0x3f000000)))))))
  ;; For 1 <= |x| < 2, the bit above the mask is the exponent's lowest. The bias is odd, so it reads as odd, like 1.
  (local.set $mask (call $f32_fraction_mask! (local.get $exponent)))
  (local.set $odd (i32.ne (i32.and (local.get $x) (i32.add (local.get $mask) (i32.const 1))) (i32.const 0)))
  (i32.and
    (i32.add (i32.add (local.get $x) (i32.shr_u (local.get $mask) (i32.const 1))) (local.get $odd))
    (i32.xor (local.get $mask) (i32.const -1))))

;; The mask of the bits that are worth less than 1, for an exponent with both integer and fraction bits.
(func $f64_fraction_mask! (param $exponent i32) (result i64)
  (i64.shr_u (i64.const 0x000fffff_ffffffff) (i64.extend_i32_u (i32.sub (local.get $exponent) (i32.const 1023)))))

;; The result for an `x` too large to have a fraction: `x` itself, or the canonical NaN.
(func $f64_whole! (param $x i64) (result i64)
  (select (call $f64_nan!) (local.get $x) (call $f64_is_nan! (local.get $x))))

(func $f64_trunc (export "f64_trunc") (param $x i64) (result i64)
  (local $exponent i32)
  (local.set $exponent (call $f64_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 1075))
    (then (call $cold!) (return (call $f64_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 1023))
    (then (return (i64.and (local.get $x) (i64.const 0x80000000_00000000)))))
  (i64.and (local.get $x) (i64.xor (call $f64_fraction_mask! (local.get $exponent)) (i64.const -1))))

(func $f64_floor (export "f64_floor") (param $x i64) (result i64)
  (local $exponent i32) (local $mask i64)
  (local.set $exponent (call $f64_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 1075))
    (then (call $cold!) (return (call $f64_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 1023))
    (then
      (if (i64.gt_u (local.get $x) (i64.const 0x80000000_00000000)) (then (return (i64.const 0xbff00000_00000000))))
      (return (i64.and (local.get $x) (i64.const 0x80000000_00000000)))))
  (local.set $mask (call $f64_fraction_mask! (local.get $exponent)))
  (i64.and
    (i64.add (local.get $x) (i64.and (local.get $mask) (i64.shr_s (local.get $x) (i64.const 63))))
    (i64.xor (local.get $mask) (i64.const -1))))

(func $f64_ceil (export "f64_ceil") (param $x i64) (result i64)
  (i64.xor (call $f64_floor (i64.xor (local.get $x) (i64.const 0x80000000_00000000))) (i64.const 0x80000000_00000000)))

(func $f64_nearest (export "f64_nearest") (param $x i64) (result i64)
  (local $exponent i32) (local $mask i64) (local $odd i32)
  (local.set $exponent (call $f64_exponent! (local.get $x)))
  (if (i32.ge_u (local.get $exponent) (i32.const 1075))
    (then (call $cold!) (return (call $f64_whole! (local.get $x)))))
  (if (i32.lt_u (local.get $exponent) (i32.const 1023))
    (then
      (return
        (i64.or (i64.and (local.get $x) (i64.const 0x80000000_00000000))
          (select (i64.const 0x3ff00000_00000000) (i64.const 0)
            (i64.gt_u (call $f64_abs! (local.get $x)) (i64.const 0x3fe00000_00000000)))))))
  ;; For 1 <= |x| < 2, the bit above the mask is the exponent's lowest. The bias is odd, so it reads as odd, like 1.
  (local.set $mask (call $f64_fraction_mask! (local.get $exponent)))
  (local.set $odd (i64.ne (i64.and (local.get $x) (i64.add (local.get $mask) (i64.const 1))) (i64.const 0)))
  (i64.and
    (i64.add (i64.add (local.get $x) (i64.shr_u (local.get $mask) (i64.const 1))) (i64.extend_i32_u (local.get $odd)))
    (i64.xor (local.get $mask) (i64.const -1))))
