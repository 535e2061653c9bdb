;; Products, quotients and square roots of f64.

(func $f64_mul (export "f64_mul") (param $a i64) (param $b i64) (result i64)
  (local $sign i32) (local $e i32) (local $eb i32) (local $m i64) (local $rest i32)
  (local $lowest i64) (local $cross i64) (local $middle i64)
  (local.set $sign (call $f64_sign! (i64.xor (local.get $a) (local.get $b))))
  (local.set $e (call $f64_exponent! (local.get $a)))
  (local.set $eb (call $f64_exponent! (local.get $b)))
  (block $normal
    (if (call $f64_is_normal! (local.get $e)) (then (br_if $normal (call $f64_is_normal! (local.get $eb)))))
    (call $cold!)
    ;; `a` gets the greater magnitude. If it is subnormal too, the product underflows to zero whatever its bits.
    (local.set $a (call $f64_abs! (local.get $a)))
    (local.set $b (call $f64_abs! (local.get $b)))
    (if (i64.lt_u (local.get $a) (local.get $b))
      (then (local.get $a) (local.set $a (local.get $b)) (local.set $b)))
    (local.set $e (call $f64_exponent! (local.get $a)))
    (if (i32.eq (local.get $e) (i32.const 2047))
      (then
        (if (i64.ne (local.get $b) (i64.const 0))
          (then
            (if (i64.eqz (i64.shl (local.get $a) (i64.const 12)))
              (then (return (call $f64_infinity! (local.get $sign)))))))
        (return (call $f64_nan!))))
    (if (i64.eqz (local.get $b)) (then (return (call $f64_zero! (local.get $sign)))))
    (call $f64_normalize! (local.get $b) (i32.const 0)) (local.set $eb) (local.set $b))
  (local.set $e (i32.sub (i32.add (local.get $e) (local.get $eb)) (i32.const 1023)))
  ;; Factors of 64 and 53 bits put the leading one in bit 51 or 52 of the product's upper 64 bits.
  (local.set $a (call $f64_top_significand! (local.get $a)))
  (local.set $b (call $f64_significand! (local.get $b)))
  (local.set $lowest (call $mul_wide_u! (call $low! (local.get $a)) (call $low! (local.get $b))))
  (local.set $cross
    (call $mul_add! (call $high! (local.get $a)) (call $low! (local.get $b)) (call $high! (local.get $lowest))))
  (local.set $middle
    (call $mul_add! (call $low! (local.get $a)) (call $high! (local.get $b)) (call $low! (local.get $cross))))
  (local.set $m
    (i64.add
      (call $mul_add! (call $high! (local.get $a)) (call $high! (local.get $b)) (call $high! (local.get $cross)))
      (i64.extend_i32_u (call $high! (local.get $middle)))))
  (local.set $rest (call $sticky! (call $low! (local.get $middle)) (call $low! (local.get $lowest))))
  (if (call $f64_is_short! (local.get $m))
    (then
      (local.set $m
        (i64.or
          (i64.add (local.get $m) (local.get $m)) (i64.extend_i32_u (i32.shr_u (local.get $rest) (i32.const 31)))))
      (local.set $rest (i32.shl (local.get $rest) (i32.const 1)))
      (local.set $e (i32.sub (local.get $e) (i32.const 1)))))
  (call $f64_round! (local.get $sign) (local.get $e) (local.get $m) (local.get $rest)))

(func $mul_add! (param $a i32) (param $b i32) (param $addend i32) (result i64)
  (i64.add (call $mul_wide_u! (local.get $a) (local.get $b)) (i64.extend_i32_u (local.get $addend))))

;; 2^63 / d, for any real d from `top` to `top + 1`, where `top` has bit 31 set. The result is never too large, and its
;; relative error is below 2^-28. A division gives 15 bits, and a Newton step doubles them.
(func $reciprocal! (param $top i32) (result i32)
  (local $guess i32) (local $shortfall i32)
  (local.set $guess
    (i32.shl
      (i32.div_u (i32.const -1) (i32.add (i32.shr_u (local.get $top) (i32.const 16)) (i32.const 1)))
      (i32.const 15)))
  (local.set $shortfall
    (i32.xor
      (call $low! (i64.shr_u (call $mul_wide_u! (local.get $guess) (local.get $top)) (i64.const 31)))
      (i32.const -1)))
  (i32.sub (i32.add (local.get $guess) (call $mul_high! (local.get $guess) (local.get $shortfall))) (i32.const 2)))

;; Appends `bits` bits to a quotient: gives the digit, which may be 1 too small, and its exact remainder.
;; `rest` is less than twice the divisor, which has 53 bits, and so is the new remainder.
(func $f64_div_step! (param $rest i64) (param $divisor i64) (param $reciprocal i32) (param $bits i32) (result i32 i64)
  (local $digit i32)
  (local.tee $digit
    (i32.shr_u
      (call $mul_high! (call $low! (i64.shr_u (local.get $rest) (i64.const 22))) (local.get $reciprocal))
      (i32.sub (i32.const 30) (local.get $bits))))
  (i64.sub
    (i64.shl (local.get $rest) (i64.extend_i32_u (local.get $bits)))
    (i64.mul (i64.extend_i32_u (local.get $digit)) (local.get $divisor))))

(func $f64_div (export "f64_div") (param $a i64) (param $b i64) (result i64)
  (local $sign i32) (local $e i32) (local $eb i32) (local $reciprocal i32) (local $upper i32) (local $lower i32)
  (local.set $sign (call $f64_sign! (i64.xor (local.get $a) (local.get $b))))
  (local.set $e (call $f64_exponent! (local.get $a)))
  (local.set $eb (call $f64_exponent! (local.get $b)))
  (block $normal
    (if (call $f64_is_normal! (local.get $e)) (then (br_if $normal (call $f64_is_normal! (local.get $eb)))))
    (call $cold!)
    (local.set $a (call $f64_abs! (local.get $a)))
    (local.set $b (call $f64_abs! (local.get $b)))
    (block $zero_or_infinity_or_nan
      (br_if $zero_or_infinity_or_nan (i64.eqz (local.get $a)))
      (br_if $zero_or_infinity_or_nan (i64.eqz (local.get $b)))
      (br_if $zero_or_infinity_or_nan (i32.eq (local.get $e) (i32.const 2047)))
      (br_if $zero_or_infinity_or_nan (i32.eq (local.get $eb) (i32.const 2047)))
      (call $f64_normalize! (local.get $a) (local.get $e)) (local.set $e) (local.set $a)
      (call $f64_normalize! (local.get $b) (local.get $eb)) (local.set $eb) (local.set $b)
      (br $normal))
    (if (i64.lt_u (local.get $a) (local.get $b))
      (then
        (if (i64.le_u (local.get $b) (i64.const 0x7ff00000_00000000))
          (then (return (call $f64_zero! (local.get $sign))))))
      (else
        (if (i64.ne (local.get $a) (local.get $b))
          (then
            (if (i64.le_u (local.get $a) (i64.const 0x7ff00000_00000000))
              (then (return (call $f64_infinity! (local.get $sign)))))))))
    (return (call $f64_nan!)))
  (local.set $e (i32.add (i32.sub (local.get $e) (local.get $eb)) (i32.const 1022)))
  (local.set $a (call $f64_significand! (local.get $a)))
  (local.set $b (call $f64_significand! (local.get $b)))
  (if (i64.lt_u (local.get $a) (local.get $b))
    (then
      (local.set $a (i64.add (local.get $a) (local.get $a)))
      (local.set $e (i32.sub (local.get $e) (i32.const 1)))))
  ;; The quotient is from 1 to 2. Two digits give its 52 bits of fraction and one to round by.
  (local.set $reciprocal (call $reciprocal! (call $low! (i64.shr_u (local.get $b) (i64.const 21)))))
  (call $f64_div_step! (local.get $a) (local.get $b) (local.get $reciprocal) (i32.const 27))
  (local.set $a) (local.set $upper)
  (call $f64_div_step! (local.get $a) (local.get $b) (local.get $reciprocal) (i32.const 26))
  (local.set $a) (local.set $lower)
  (if (i64.ge_u (local.get $a) (local.get $b))
    (then
      (local.set $a (i64.sub (local.get $a) (local.get $b)))
      (local.set $lower (i32.add (local.get $lower) (i32.const 1)))))
  (call $f64_round! (local.get $sign) (local.get $e)
    (call $mul_add! (local.get $upper) (i32.const 0x2000000) (i32.shr_u (local.get $lower) (i32.const 1)))
    (call $sticky! (i32.shl (local.get $lower) (i32.const 31)) (i64.ne (local.get $a) (i64.const 0)))))

;; `(x - root^2) >> shift`, divided by `rough`: the scaled correction that a Newton step adds to a root.
;; The difference is small, so the bits of the square above 64 do not matter.
(func $root_digit! (param $x i64) (param $root i64) (param $shift i64) (param $rough i32) (result i32)
  (i32.div_s
    (call $low! (i64.shr_u (i64.sub (local.get $x) (i64.mul (local.get $root) (local.get $root))) (local.get $shift)))
    (local.get $rough)))

(func $f64_sqrt (export "f64_sqrt") (param $x i64) (result i64)
  (local $e i32) (local $rough i32) (local $root i64) (local $digit i32)
  ;; With the sign left in, a negative number does not pass for normal.
  (local.set $e (i32.shr_u (call $high! (local.get $x)) (i32.const 20)))
  (if (i32.eqz (call $f64_is_normal! (local.get $e)))
    (then
      (call $cold!)
      (if (i64.eqz (call $f64_abs! (local.get $x))) (then (return (local.get $x))))
      (if (i64.eq (local.get $x) (i64.const 0x7ff00000_00000000)) (then (return (local.get $x))))
      (if (local.get $e) (then (return (call $f64_nan!))))
      (call $f64_normalize! (local.get $x) (i32.const 0)) (local.set $e) (local.set $x)))
  ;; The significand takes the odd part of the exponent, and so lies from 2^62 to 2^64.
  (local.set $x (call $f64_top_significand! (local.get $x)))
  (if (i32.and (local.get $e) (i32.const 1))
    (then (local.set $x (i64.shr_u (local.get $x) (i64.const 1)))))
  ;; The root grows from 16 bits to 30 and then to 42, and stays within 1.3 units of the exact root.
  (local.set $rough (call $rough_root! (call $high! (local.get $x))))
  (local.set $digit
    (i32.div_s
      (call $low!
        (i64.shr_u
          (i64.sub (local.get $x) (call $pair! (i32.const 0) (i32.mul (local.get $rough) (local.get $rough))))
          (i64.const 19)))
      (local.get $rough)))
  (local.set $root (i64.extend_i32_u (i32.add (local.get $digit) (i32.shl (local.get $rough) (i32.const 14)))))
  (local.set $digit
    (call $root_digit! (i64.shr_u (local.get $x) (i64.const 4)) (local.get $root) (i64.const 3) (local.get $rough)))
  (local.set $root (i64.add (i64.shl (local.get $root) (i64.const 12)) (i64.extend_i32_s (local.get $digit))))
  ;; The last digit has two bits to spare. Without them the root is rounded down, give or take a third.
  (local.set $digit
    (call $root_digit! (i64.shl (local.get $x) (i64.const 20)) (local.get $root) (i64.const 14) (local.get $rough)))
  (local.set $root
    (i64.add
      (i64.shl (local.get $root) (i64.const 11)) (i64.extend_i32_s (i32.shr_s (local.get $digit) (i32.const 2)))))
  ;; The nearest result is that root or the next, as the exact remainder shows. There are no ties.
  (local.set $x (i64.sub (i64.shl (local.get $x) (i64.const 42)) (i64.mul (local.get $root) (local.get $root))))
  (i64.add (local.get $root)
    (call $pair!
      (i64.gt_s (local.get $x) (local.get $root))
      (i32.shl (i32.shr_u (i32.add (local.get $e) (i32.const 1021)) (i32.const 1)) (i32.const 20)))))
