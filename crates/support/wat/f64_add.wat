;; Sums and differences of f64.

(func $f64_add (export "f64_add") (param $a i64) (param $b i64) (result i64)
  (local $differ i32) (local $e i32) (local $eb i32) (local $shift i32)
  (local $m i64) (local $mb i64) (local $rest i32)
  ;; `a` gets the greater magnitude, and so any NaN or infinity.
  (local.set $differ (i32.xor (call $high! (local.get $a)) (call $high! (local.get $b))))
  (if (i64.lt_u (call $f64_abs! (local.get $a)) (call $f64_abs! (local.get $b)))
    (then (local.get $a) (local.set $a (local.get $b)) (local.set $b)))
  (local.set $e (call $f64_exponent! (local.get $a)))
  (if (i32.eq (local.get $e) (i32.const 2047))
    (then
      (call $cold!)
      (if (i32.ne (local.get $differ) (i32.const 0x80000000))
        (then (if (i64.eqz (i64.shl (local.get $a) (i64.const 12))) (then (return (local.get $a))))))
      (return (call $f64_nan!))))
  (local.set $eb (call $f64_exponent! (local.get $b)))
  (if (local.get $eb)
    (then (local.set $mb (call $f64_significand! (local.get $b))))
    (else
      (call $cold!)
      (local.set $mb (call $f64_abs! (local.get $b)))
      (block $scaled
        (if (i64.ne (local.get $mb) (i64.const 0)) (then (br_if $scaled (local.get $e))))
        ;; Adding a zero, or two subnormals, is an integer addition.
        (if (i32.ge_s (local.get $differ) (i32.const 0)) (then (return (i64.add (local.get $a) (local.get $mb)))))
        (local.set $a (i64.sub (local.get $a) (local.get $mb)))
        (if (i64.eqz (call $f64_abs! (local.get $a))) (then (return (i64.const 0))))
        (return (local.get $a)))
      (local.set $mb (i64.add (local.get $mb) (local.get $mb)))))

  ;; Line `b` up with `a`, as `mb:rest`.
  (local.set $shift (i32.sub (local.get $e) (local.get $eb)))
  (if (i32.le_u (local.get $shift) (i32.const 32))
    (then (call $shift_into_rest! (local.get $mb) (local.get $shift)) (local.set $rest) (local.set $mb))
    (else
      (call $cold!)
      ;; Less than a quarter of `a`'s last place changes nothing.
      (if (i32.gt_u (local.get $shift) (i32.const 54)) (then (return (local.get $a))))
      (call $shift_into_rest! (local.get $mb) (i32.sub (local.get $shift) (i32.const 32)))
      (local.set $rest) (local.set $mb)
      (local.set $rest (call $sticky! (call $low! (local.get $mb)) (local.get $rest)))
      (local.set $mb (i64.shr_u (local.get $mb) (i64.const 32)))))

  (local.set $m (call $f64_significand! (local.get $a)))
  (local.set $e (i32.sub (local.get $e) (i32.const 1)))
  (block $normalized
    (if (i32.ge_s (local.get $differ) (i32.const 0))
      (then
        (local.set $m (i64.add (local.get $m) (local.get $mb)))
        (br_if $normalized (i32.lt_u (call $high! (local.get $m)) (i32.const 0x200000)))
        (call $f64_halve! (local.get $m) (local.get $rest)) (local.set $rest) (local.set $m)
        (local.set $e (i32.add (local.get $e) (i32.const 1)))
        (br $normalized)))
    (local.set $m
      (i64.sub (i64.sub (local.get $m) (local.get $mb)) (i64.extend_i32_u (i32.ne (local.get $rest) (i32.const 0)))))
    (local.set $rest (i32.sub (i32.const 0) (local.get $rest)))
    (br_if $normalized (i32.eqz (call $f64_is_short! (local.get $m))))
    ;; An iteration shifts by 21 at most. It shifts by more than 1 only when `rest` is exact.
    (loop $cancelled
      (local.set $shift (i32.sub (i32.clz (call $high! (local.get $m))) (i32.const 11)))
      (local.set $m
        (call $pair!
          (call $funnel! (call $low! (local.get $m)) (local.get $rest) (local.get $shift))
          (call $funnel! (call $high! (local.get $m)) (call $low! (local.get $m)) (local.get $shift))))
      (local.set $rest (call $shl_sat! (local.get $rest) (local.get $shift)))
      (local.set $e (i32.sub (local.get $e) (local.get $shift)))
      (br_if $normalized (i32.eqz (call $f64_is_short! (local.get $m))))
      (call $cold!)
      (br_if $cancelled (i64.ne (local.get $m) (i64.const 0))))
    (return (i64.const 0)))
  (call $f64_round! (call $f64_sign! (local.get $a)) (local.get $e) (local.get $m) (local.get $rest)))

;; Shifts right by 0 to 32, and also gives the bits that fall out, at the top of a word.
(func $shift_into_rest! (param $x i64) (param $count i32) (result i64 i32)
  (local $back i32)
  (local.set $back (i32.sub (i32.const 32) (local.get $count)))
  (call $pair!
    (i32.or
      (call $shr_sat_u! (call $low! (local.get $x)) (local.get $count))
      (call $shl_sat! (call $high! (local.get $x)) (local.get $back)))
    (call $shr_sat_u! (call $high! (local.get $x)) (local.get $count)))
  (call $shl_sat! (call $low! (local.get $x)) (local.get $back)))

(func $f64_sub (export "f64_sub") (param $a i64) (param $b i64) (result i64)
  (call $f64_add (local.get $a) (i64.xor (local.get $b) (i64.const 0x80000000_00000000))))
