;; Takes an f64 apart, and rounds and packs one.
;;
;; An unrounded result is a `sign` (the top bit of a word), an exponent `e`, a significand `m` whose leading
;; one is bit 52, and a word `rest` of the bits below it. `e` is one less than the biased exponent, because
;; packing adds the leading one to it.

(func $f64_sign! (param $x i64) (result i32)
  (call $top_bit! (call $high! (local.get $x))))

(func $f64_exponent! (param $x i64) (result i32)
  (i32.and (i32.shr_u (call $high! (local.get $x)) (i32.const 20)) (i32.const 0x7ff)))

(func $f64_abs! (param $x i64) (result i64)
  (i64.and (local.get $x) (i64.const 0x7fffffff_ffffffff)))

;; The significand of a normal number, with its leading one in bit 52.
(func $f64_significand! (param $x i64) (result i64)
  (i64.or (i64.and (local.get $x) (i64.const 0x000fffff_ffffffff)) (i64.const 0x00100000_00000000)))

;; The same, with its leading one in bit 63.
(func $f64_top_significand! (param $x i64) (result i64)
  (i64.or (i64.shl (local.get $x) (i64.const 11)) (i64.const 0x80000000_00000000)))

(func $f64_is_nan! (param $x i64) (result i32)
  (i64.gt_u (call $f64_abs! (local.get $x)) (i64.const 0x7ff00000_00000000)))

(func $f64_nan! (result i64)
  (i64.const 0x7ff80000_00000000))

(func $f64_zero! (param $sign i32) (result i64)
  (call $pair! (i32.const 0) (local.get $sign)))

(func $f64_infinity! (param $sign i32) (result i64)
  (call $pair! (i32.const 0) (i32.or (local.get $sign) (i32.const 0x7ff00000))))

;; Whether an exponent is that of neither a zero, a subnormal, an infinity nor a NaN.
(func $f64_is_normal! (param $exponent i32) (result i32)
  (i32.lt_u (i32.sub (local.get $exponent) (i32.const 1)) (i32.const 2046)))

;; Whether a significand has yet to reach bit 52.
(func $f64_is_short! (param $m i64) (result i32)
  (i32.lt_u (call $high! (local.get $m)) (i32.const 0x100000)))

;; Gives a subnormal the fraction and the exponent, 0 or less, that it would have as a normal number.
;; `x` is finite and above zero. Subnormals are rare, and a loop is the least code.
(func $f64_normalize! (param $x i64) (param $exponent i32) (result i64 i32)
  (if (i32.eqz (local.get $exponent))
    (then
      (local.set $exponent (i32.const 1))
      (loop $double
        (local.set $x (i64.add (local.get $x) (local.get $x)))
        (local.set $exponent (i32.sub (local.get $exponent) (i32.const 1)))
        (br_if $double (call $f64_is_short! (local.get $x))))))
  (local.get $x) (local.get $exponent))

;; Rounds to nearest, ties to even. A carry out of the significand raises the exponent, up to infinity.
(func $f64_pack! (param $sign i32) (param $e i32) (param $m i64) (param $rest i32) (result i64)
  (local.set $m
    (i64.add (local.get $m)
      (call $pair!
        (i32.shr_u (local.get $rest) (i32.const 31))
        (i32.add (local.get $sign) (i32.shl (local.get $e) (i32.const 20))))))
  (call $pair!
    (select (i32.and (call $low! (local.get $m)) (i32.const -2)) (call $low! (local.get $m))
      (i32.eq (local.get $rest) (i32.const 0x80000000)))
    (call $high! (local.get $m))))

(func $f64_round! (param $sign i32) (param $e i32) (param $m i64) (param $rest i32) (result i64)
  (if (i32.ge_u (local.get $e) (i32.const 2046))
    (then
      (call $cold!)
      ;; The sign is passed in the significand's top bit, so that the arguments fit four registers.
      (return
        (call $f64_round_extreme
          (i64.or (local.get $m) (call $f64_zero! (local.get $sign))) (local.get $rest) (local.get $e)))))
  (call $f64_pack! (local.get $sign) (local.get $e) (local.get $m) (local.get $rest)))

;; Rounds what is too large or too small to be normal.
(func $f64_round_extreme (param $m i64) (param $rest i32) (param $e i32) (result i64)
  (local $sign i32)
  (local.set $sign (call $f64_sign! (local.get $m)))
  (if (i32.ge_s (local.get $e) (i32.const 0))
    (then (return (call $f64_infinity! (local.get $sign)))))
  (if (i32.lt_s (local.get $e) (i32.const -53))
    (then (return (call $f64_zero! (local.get $sign)))))
  (local.set $m (call $f64_abs! (local.get $m)))
  (loop $halve
    (call $f64_halve! (local.get $m) (local.get $rest)) (local.set $rest) (local.set $m)
    (br_if $halve (local.tee $e (i32.add (local.get $e) (i32.const 1)))))
  (call $f64_pack! (local.get $sign) (i32.const 0) (local.get $m) (local.get $rest)))

;; Shifts `m:rest` right by one. The lowest bit is sticky.
(func $f64_halve! (param $m i64) (param $rest i32) (result i64 i32)
  (i64.shr_u (local.get $m) (i64.const 1))
  (i32.or
    (i32.or (i32.and (local.get $rest) (i32.const 1)) (i32.shr_u (local.get $rest) (i32.const 1)))
    (i32.shl (call $low! (local.get $m)) (i32.const 31))))
