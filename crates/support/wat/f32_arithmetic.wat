;; The four operations and the square root of f32.

(func $f32_add (export "f32_add") (param $a i32) (param $b i32) (result i32)
  (local $ea i32) (local $eb i32) (local $ma i32) (local $mb i32) (local $differ i32) (local $shift i32)
  ;; `a` gets the greater magnitude, and so any NaN or infinity.
  (local.set $differ (i32.xor (local.get $a) (local.get $b)))
  (local.set $a
    (select (local.get $b) (local.get $a)
      (i32.lt_u (i32.shl (local.get $a) (i32.const 1)) (i32.shl (local.get $b) (i32.const 1)))))
  (local.set $b (i32.xor (local.get $a) (local.get $differ)))
  (local.set $ea (call $f32_exponent! (local.get $a)))
  (if (i32.eq (local.get $ea) (i32.const 255))
    (then
      (call $cold!)
      (if (i32.eq (local.get $differ) (i32.const 0x80000000)) (then (return (call $f32_nan!))))
      (return (select (call $f32_nan!) (local.get $a) (i32.shl (local.get $a) (i32.const 9))))))
  ;; The leading ones go to bit 29, which leaves room for a carry.
  (local.set $eb (call $f32_exponent! (local.get $b)))
  (local.set $mb (i32.shr_u (call $f32_significand! (local.get $b)) (i32.const 2)))
  (if (i32.eqz (local.get $eb))
    (then
      (call $cold!)
      (local.set $b (call $f32_abs! (local.get $b)))
      (local.set $mb (i32.shl (local.get $b) (i32.const 7)))
      (block $scaled
        (if (local.get $b) (then (br_if $scaled (local.get $ea))))
        ;; Adding a zero, or two subnormals, is an integer addition.
        (if (i32.eq (local.get $differ) (i32.const 0x80000000)) (then (return (i32.const 0))))
        (return (i32.add (local.get $a) (call $i32_signed! (local.get $b) (local.get $differ)))))))
  (local.set $mb (call $shr_sticky! (local.get $mb) (i32.sub (local.get $ea) (local.get $eb))))
  (local.set $ma
    (i32.add
      (i32.shr_u (call $f32_significand! (local.get $a)) (i32.const 2))
      (call $i32_signed! (local.get $mb) (local.get $differ))))
  (if (i32.eqz (local.get $ma))
    (then (call $cold!) (return (i32.const 0))))
  (local.set $shift (i32.sub (i32.clz (local.get $ma)) (i32.const 1)))
  (call $f32_round!
    (call $top_bit! (local.get $a))
    (i32.sub (local.get $ea) (local.get $shift))
    (call $shl_sat! (local.get $ma) (local.get $shift))))

(func $f32_sub (export "f32_sub") (param $a i32) (param $b i32) (result i32)
  (call $f32_add (local.get $a) (i32.xor (local.get $b) (i32.const 0x80000000))))

(func $f32_mul (export "f32_mul") (param $a i32) (param $b i32) (result i32)
  (local $sign i32) (local $ea i32) (local $eb i32) (local $product i64) (local $m i32) (local $shift i32)
  (local.set $sign (call $top_bit! (i32.xor (local.get $a) (local.get $b))))
  (local.set $ea (call $f32_exponent! (local.get $a)))
  (local.set $eb (call $f32_exponent! (local.get $b)))
  (block $normal
    (if (call $f32_is_normal! (local.get $ea)) (then (br_if $normal (call $f32_is_normal! (local.get $eb)))))
    (call $cold!)
    ;; `a` gets the greater magnitude. If it is subnormal too, the product underflows to zero whatever its bits.
    (local.set $a (call $f32_abs! (local.get $a)))
    (local.set $b (call $f32_abs! (local.get $b)))
    (if (i32.lt_u (local.get $a) (local.get $b))
      (then (local.get $a) (local.set $a (local.get $b)) (local.set $b)))
    (local.set $ea (i32.shr_u (local.get $a) (i32.const 23)))
    (if (i32.eq (local.get $ea) (i32.const 255))
      (then (return (select (i32.or (local.get $a) (local.get $sign)) (call $f32_nan!)
        (i32.and (i32.eq (local.get $a) (i32.const 0x7f800000)) (i32.ne (local.get $b) (i32.const 0)))))))
    (if (i32.eqz (local.get $b)) (then (return (local.get $sign))))
    (call $f32_normalize! (local.get $b) (i32.const 0)) (local.set $eb) (local.set $b))
  (local.set $product
    (call $mul_wide_u!
      (call $f32_significand! (local.get $a))
      (i32.shr_u (call $f32_significand! (local.get $b)) (i32.const 1))))
  (local.set $m (call $sticky! (call $high! (local.get $product)) (call $low! (local.get $product))))
  (local.set $shift (i32.sub (i32.clz (local.get $m)) (i32.const 1)))
  (call $f32_round!
    (local.get $sign)
    (i32.sub (i32.sub (i32.add (local.get $ea) (local.get $eb)) (i32.const 127)) (local.get $shift))
    (call $shl_sat! (local.get $m) (local.get $shift))))

;; One step of long division: appends 8 bits to the quotient, and gives it with the new remainder.
(func $f32_div_step! (param $quotient i32) (param $rest i32) (param $divisor i32) (result i32 i32)
  (local $digit i32)
  (local.set $rest (i32.shl (local.get $rest) (i32.const 8)))
  (local.set $digit (i32.div_u (local.get $rest) (local.get $divisor)))
  (i32.add (local.get $digit) (i32.shl (local.get $quotient) (i32.const 8)))
  (i32.sub (local.get $rest) (i32.mul (local.get $digit) (local.get $divisor))))

(func $f32_div (export "f32_div") (param $a i32) (param $b i32) (result i32)
  (local $sign i32) (local $ea i32) (local $eb i32) (local $e i32) (local $quotient i32) (local $rest i32)
  (local.set $sign (call $top_bit! (i32.xor (local.get $a) (local.get $b))))
  (local.set $ea (call $f32_exponent! (local.get $a)))
  (local.set $eb (call $f32_exponent! (local.get $b)))
  (block $normal
    (if (call $f32_is_normal! (local.get $ea)) (then (br_if $normal (call $f32_is_normal! (local.get $eb)))))
    (call $cold!)
    (block $nan
      (local.set $a (i32.shl (local.get $a) (i32.const 1)))
      (local.set $b (i32.shl (local.get $b) (i32.const 1)))
      (br_if $nan (i32.gt_u (local.get $a) (i32.const 0xff000000)))
      (br_if $nan (i32.gt_u (local.get $b) (i32.const 0xff000000)))
      (block $zero_or_infinity
        (br_if $zero_or_infinity (i32.eqz (local.get $a)))
        (br_if $zero_or_infinity (i32.eqz (local.get $b)))
        (br_if $zero_or_infinity (i32.eq (local.get $ea) (i32.const 255)))
        (br_if $zero_or_infinity (i32.eq (local.get $eb) (i32.const 255)))
        (call $f32_normalize! (i32.shr_u (local.get $a) (i32.const 1)) (local.get $ea)) (local.set $ea) (local.set $a)
        (call $f32_normalize! (i32.shr_u (local.get $b) (i32.const 1)) (local.get $eb)) (local.set $eb) (local.set $b)
        (br $normal))
      (br_if $nan (i32.eq (local.get $a) (local.get $b)))
      (return
        (select (call $f32_infinity! (local.get $sign)) (local.get $sign) (i32.gt_u (local.get $a) (local.get $b)))))
    (return (call $f32_nan!)))
  ;; The divisor has 24 bits, and the dividend is 128 to 256 times as large: the first digit has 8 bits.
  (local.set $a (call $f32_significand! (local.get $a)))
  (local.set $b (call $f32_significand! (local.get $b)))
  (local.set $e (i32.add (i32.sub (local.get $ea) (local.get $eb)) (i32.const 125)))
  (if (i32.ge_u (local.get $a) (local.get $b))
    (then
      (local.set $a (i32.shr_u (local.get $a) (i32.const 1)))
      (local.set $e (i32.add (local.get $e) (i32.const 1)))))
  (local.set $b (i32.shr_u (local.get $b) (i32.const 8)))
  (local.tee $quotient (i32.div_u (local.get $a) (local.get $b)))
  (i32.sub (local.get $a) (i32.mul (local.get $quotient) (local.get $b)))
  (call $f32_div_step! (local.get $b))
  (call $f32_div_step! (local.get $b))
  (local.set $rest)
  (local.set $quotient (call $sticky! (i32.shl (i32.const 7)) (local.get $rest)))
  ;; There are no ties here, since an exact quotient has no more bits than the dividend.
  (call $f32_round! (local.get $sign) (local.get $e)
    (select (i32.or (local.get $quotient) (i32.const 64)) (local.get $quotient)
      (i32.lt_u (local.get $b) (i32.shl (local.get $rest) (i32.const 1))))))

(func $f32_sqrt (export "f32_sqrt") (param $x i32) (result i32)
  (local $e i32) (local $root i32) (local $rest i32)
  ;; With the sign left in, a negative number does not pass for normal.
  (local.set $e (i32.shr_u (local.get $x) (i32.const 23)))
  (if (i32.eqz (call $f32_is_normal! (local.get $e)))
    (then
      (call $cold!)
      (if (i32.eqz (i32.shl (local.get $x) (i32.const 1))) (then (return (local.get $x))))
      (if (local.get $e)
        (then (return (select (local.get $x) (call $f32_nan!) (i32.eq (local.get $x) (i32.const 0x7f800000))))))
      (call $f32_normalize! (local.get $x) (i32.const 0)) (local.set $e) (local.set $x)))
  ;; The significand takes the odd part of the exponent, and so lies from 2^30 to 2^32.
  (local.set $x (i32.shr_u (call $f32_significand! (local.get $x)) (i32.and (local.get $e) (i32.const 1))))
  ;; One more Newton step gives 24 bits. One is subtracted from the root, so that the division rounds down.
  (local.set $root (call $rough_root! (local.get $x)))
  (local.set $rest (i32.sub (local.get $x) (i32.mul (local.get $root) (i32.sub (local.get $root) (i32.const 2)))))
  (local.set $root
    (i32.add
      (i32.div_u (i32.shl (local.get $rest) (i32.const 7)) (local.get $root))
      (i32.shl (i32.sub (local.get $root) (i32.const 1)) (i32.const 8))))
  ;; The nearest result is that root or the next, as the exact remainder shows. There are no ties.
  (local.set $rest (i32.sub (i32.shl (local.get $x) (i32.const 16)) (i32.mul (local.get $root) (local.get $root))))
  (i32.add
    (i32.add (local.get $root) (i32.gt_s (local.get $rest) (local.get $root)))
    (i32.shl (i32.shr_u (i32.add (local.get $e) (i32.const 125)) (i32.const 1)) (i32.const 23))))
