;; Division of i64, by a divisor other than 0, and the population count.

(func $both_fit_words! (param $a i64) (param $b i64) (result i32)
  (i32.eqz (call $high! (i64.or (local.get $a) (local.get $b)))))

;; Both operands must fit in 32 bits.
(func $word_quotient! (param $a i64) (param $b i64) (result i64)
  (i64.extend_i32_u (i32.div_u (call $low! (local.get $a)) (call $low! (local.get $b)))))

(func $word_remainder! (param $a i64) (param $b i64) (result i64)
  (i64.extend_i32_u (i32.rem_u (call $low! (local.get $a)) (call $low! (local.get $b)))))

;; Divides `rest:next`, where `next` has 16 bits, by a divisor that has bit 31 set and exceeds `rest`.
;; Gives the 16-bit digit and the remainder. Dividing by the divisor's upper 16 bits guesses at most 2 too high.
(func $long_digit! (param $rest i32) (param $next i32) (param $divisor i32) (result i32 i32)
  (local $upper i32) (local $digit i32) (local $owed i32)
  (local.set $upper (i32.shr_u (local.get $divisor) (i32.const 16)))
  (local.set $digit (i32.div_u (local.get $rest) (local.get $upper)))
  (local.set $next
    (i32.or (local.get $next)
      (i32.shl (i32.sub (local.get $rest) (i32.mul (local.get $digit) (local.get $upper))) (i32.const 16))))
  (local.set $owed (i32.mul (local.get $digit) (i32.and (local.get $divisor) (i32.const 0xffff))))
  (local.set $rest (i32.sub (local.get $next) (local.get $owed)))
  (if (i32.lt_u (local.get $next) (local.get $owed))
    (then
      ;; The remainder is negative until adding the divisor wraps it.
      (loop $lower
        (local.set $digit (i32.sub (local.get $digit) (i32.const 1)))
        (local.set $rest (i32.add (local.get $rest) (local.get $divisor)))
        (br_if $lower (i32.ge_u (local.get $rest) (local.get $divisor))))))
  (local.get $digit) (local.get $rest))

;; The quotient of `high:low` by a divisor that has bit 31 set and exceeds `high`.
(func $long_divide (param $low i32) (param $high i32) (param $divisor i32) (result i32)
  (local $upper i32)
  (call $long_digit! (local.get $high) (i32.shr_u (local.get $low) (i32.const 16)) (local.get $divisor))
  (local.set $high) (local.set $upper)
  (drop (call $long_digit! (local.get $high) (i32.and (local.get $low) (i32.const 0xffff)) (local.get $divisor)))
  (i32.or (i32.shl (local.get $upper) (i32.const 16))))

(func $i64_div_u (export "i64_div_u") (param $a i64) (param $b i64) (result i64)
  (local $divisor i32) (local $low i32) (local $rest i32) (local $upper i32) (local $digit i32) (local $shift i32)
  (if (call $both_fit_words! (local.get $a) (local.get $b))
    (then (return (call $word_quotient! (local.get $a) (local.get $b)))))
  (local.set $divisor (call $low! (local.get $b)))
  (if (i32.eqz (call $high! (local.get $b)))
    (then
      (local.set $low (call $low! (local.get $a)))
      (local.set $upper (i32.div_u (call $high! (local.get $a)) (local.get $divisor)))
      (local.set $rest (i32.sub (call $high! (local.get $a)) (i32.mul (local.get $upper) (local.get $divisor))))
      ;; With a divisor of 16 bits, a remainder and the next 16 bits fit a word.
      (if (i32.lt_u (local.get $divisor) (i32.const 0x10000))
        (then
          (local.set $rest
            (i32.or (i32.shl (local.get $rest) (i32.const 16)) (i32.shr_u (local.get $low) (i32.const 16))))
          (local.set $digit (i32.div_u (local.get $rest) (local.get $divisor)))
          ;; The remainder so far fits in a word, so the low word alone determines it.
          (local.set $digit (i32.shl (local.get $digit) (i32.const 16)))
          (local.set $rest (i32.sub (local.get $low) (i32.mul (local.get $digit) (local.get $divisor))))
          (return
            (call $pair!
              (i32.or (local.get $digit) (i32.div_u (local.get $rest) (local.get $divisor))) (local.get $upper)))))
      (local.set $shift (i32.clz (local.get $divisor)))
      (return
        (call $pair!
          (call $long_divide
            (call $shl_sat! (local.get $low) (local.get $shift))
            (call $funnel! (local.get $rest) (local.get $low) (local.get $shift))
            (call $shl_sat! (local.get $divisor) (local.get $shift)))
          (local.get $upper)))))
  (if (i64.lt_u (local.get $a) (local.get $b)) (then (return (i64.const 0))))
  ;; The quotient fits a word. Dividing by the top 32 bits of `b` gives it, or 1 more. The dividend is halved
  ;; so that this division cannot overflow.
  (local.set $shift (i32.clz (call $high! (local.get $b))))
  (local.set $digit
    (call $long_divide
      (call $low! (i64.shr_u (local.get $a) (i64.const 1)))
      (i32.shr_u (call $high! (local.get $a)) (i32.const 1))
      (call $funnel! (call $high! (local.get $b)) (local.get $divisor) (local.get $shift))))
  (local.set $digit
    (i32.sub (call $shr_sat_u! (local.get $digit) (i32.sub (i32.const 31) (local.get $shift))) (i32.const 1)))
  (local.set $a (i64.sub (local.get $a) (i64.mul (i64.extend_i32_u (local.get $digit)) (local.get $b))))
  (i64.extend_i32_u (i32.add (local.get $digit) (i64.ge_u (local.get $a) (local.get $b)))))

(func $i64_div_s (export "i64_div_s") (param $a i64) (param $b i64) (result i64)
  (local $sign i32)
  (if (call $both_fit_words! (local.get $a) (local.get $b))
    (then (return (call $word_quotient! (local.get $a) (local.get $b)))))
  (local.set $sign (call $high! (i64.xor (local.get $a) (local.get $b))))
  (call $i64_signed!
    (call $i64_div_u (call $i64_abs! (local.get $a)) (call $i64_abs! (local.get $b))) (local.get $sign)))

(func $i64_rem_u (export "i64_rem_u") (param $a i64) (param $b i64) (result i64)
  (if (call $both_fit_words! (local.get $a) (local.get $b))
    (then (return (call $word_remainder! (local.get $a) (local.get $b)))))
  (i64.sub (local.get $a) (i64.mul (call $i64_div_u (local.get $a) (local.get $b)) (local.get $b))))

(func $i64_rem_s (export "i64_rem_s") (param $a i64) (param $b i64) (result i64)
  (if (call $both_fit_words! (local.get $a) (local.get $b))
    (then (return (call $word_remainder! (local.get $a) (local.get $b)))))
  (i64.sub (local.get $a) (i64.mul (call $i64_div_s (local.get $a) (local.get $b)) (local.get $b))))

;; Counts in fields of 2, 4 and 8 bits. The product sums the bytes into the top one.
(func $i32_popcnt (export "i32_popcnt") (param $x i32) (result i32)
  (local.set $x (i32.sub (local.get $x) (i32.and (i32.shr_u (local.get $x) (i32.const 1)) (i32.const 0x55555555))))
  (local.set $x
    (i32.add
      (i32.and (local.get $x) (i32.const 0x33333333))
      (i32.shr_u (i32.and (local.get $x) (i32.const 0xcccccccc)) (i32.const 2))))
  (local.set $x (i32.and (i32.add (local.get $x) (i32.shr_u (local.get $x) (i32.const 4))) (i32.const 0x0f0f0f0f)))
  (i32.shr_u (i32.mul (local.get $x) (i32.const 0x01010101)) (i32.const 24)))
