;; Takes an f32 apart, and rounds and packs one.
;;
;; An unrounded result is a `sign` (the top bit), an exponent `e` and a significand `m`. The leading one of
;; `m` is bit 30, and its 7 low bits are to be rounded away. `e` is one less than the biased exponent,
;; because packing adds the leading one to it.

(func $f32_exponent! (param $x i32) (result i32)
  (i32.and (i32.shr_u (local.get $x) (i32.const 23)) (i32.const 0xff)))

(func $f32_abs! (param $x i32) (result i32)
  (i32.and (local.get $x) (i32.const 0x7fffffff)))

;; The significand of a normal number, with its leading one in bit 31.
(func $f32_significand! (param $x i32) (result i32)
  (i32.or (i32.shl (local.get $x) (i32.const 8)) (i32.const 0x80000000)))

(func $f32_is_nan! (param $x i32) (result i32)
  (i32.gt_u (i32.shl (local.get $x) (i32.const 1)) (i32.const 0xff000000)))

(func $f32_nan! (result i32)
  (i32.const 0x7fc00000))

(func $f32_infinity! (param $sign i32) (result i32)
  (i32.or (local.get $sign) (i32.const 0x7f800000)))

;; Whether an exponent is that of neither a zero, a subnormal, an infinity nor a NaN.
(func $f32_is_normal! (param $exponent i32) (result i32)
  (i32.lt_u (i32.sub (local.get $exponent) (i32.const 1)) (i32.const 254)))

;; Gives a subnormal the fraction and the exponent, 0 or less, that it would have as a normal number.
;; `x` is finite and not zero.
(func $f32_normalize! (param $x i32) (param $exponent i32) (result i32 i32)
  (local $shift i32)
  (if (i32.eqz (local.get $exponent))
    (then
      (local.set $shift (i32.clz (i32.shl (local.get $x) (i32.const 8))))
      (local.set $x (i32.shl (local.get $x) (local.get $shift)))
      (local.set $exponent (i32.sub (i32.const 1) (local.get $shift)))))
  (local.get $x) (local.get $exponent))

;; Rounds to nearest, ties to even. A carry out of the significand raises the exponent, up to infinity.
(func $f32_pack! (param $sign i32) (param $e i32) (param $m i32) (result i32)
  (i32.add
    (i32.add (local.get $sign) (i32.shl (local.get $e) (i32.const 23)))
    (i32.shr_u
      (i32.add (i32.add (local.get $m) (i32.and (i32.shr_u (local.get $m) (i32.const 7)) (i32.const 1))) (i32.const 63))
      (i32.const 7))))

(func $f32_round! (param $sign i32) (param $e i32) (param $m i32) (result i32)
  (if (i32.ge_u (local.get $e) (i32.const 254))
    (then (call $cold!) (return (call $f32_round_extreme (local.get $sign) (local.get $e) (local.get $m)))))
  (call $f32_pack! (local.get $sign) (local.get $e) (local.get $m)))

;; Rounds what is too large or too small to be normal.
(func $f32_round_extreme (param $sign i32) (param $e i32) (param $m i32) (result i32)
  (if (i32.ge_s (local.get $e) (i32.const 0))
    (then (return (call $f32_infinity! (local.get $sign)))))
  (local.set $e (i32.sub (i32.const 0) (local.get $e)))
  (if (i32.gt_u (local.get $e) (i32.const 31))
    (then (return (local.get $sign))))
  (call $f32_pack! (local.get $sign) (i32.const 0) (call $shr_sticky! (local.get $m) (local.get $e))))
