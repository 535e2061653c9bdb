;; Converts integers to floats, and each float to the other. Each rounds once at most.

;; Packs an `m` whose leading one is bit 31.
(func $f32_pack_word! (param $sign i32) (param $e i32) (param $m i32) (result i32)
  (call $f32_pack! (local.get $sign) (local.get $e)
    (i32.or (i32.and (local.get $m) (i32.const 1)) (i32.shr_u (local.get $m) (i32.const 1)))))

(func $word_to_f32! (param $x i32) (param $sign i32) (result i32)
  (local $shift i32)
  (if (i32.eqz (local.get $x)) (then (return (i32.const 0))))
  (local.set $shift (i32.clz (local.get $x)))
  (call $f32_pack_word! (local.get $sign)
    (i32.sub (i32.const 157) (local.get $shift))
    (call $shl_sat! (local.get $x) (local.get $shift))))

(func $u32_to_f32 (export "u32_to_f32") (param $x i32) (result i32)
  (call $word_to_f32! (local.get $x) (i32.const 0)))

(func $i32_to_f32 (export "i32_to_f32") (param $x i32) (result i32)
  (call $word_to_f32! (call $i32_signed! (local.get $x) (local.get $x)) (call $top_bit! (local.get $x))))

;; Shifts an `x` other than 0 until bit 63 is set, and also gives the count.
(func $i64_normalize! (param $x i64) (result i64 i32)
  (local $words i32) (local $shift i32)
  (if (i32.eqz (call $high! (local.get $x)))
    (then
      (local.set $x (i64.shl (local.get $x) (i64.const 32)))
      (local.set $words (i32.const 32))))
  (local.set $shift (i32.clz (call $high! (local.get $x))))
  (call $pair!
    (call $shl_sat! (call $low! (local.get $x)) (local.get $shift))
    (call $funnel! (call $high! (local.get $x)) (call $low! (local.get $x)) (local.get $shift)))
  (i32.add (local.get $words) (local.get $shift)))

(func $u64_to_f32 (export "u64_to_f32") (param $x i64) (result i32)
  (local $shift i32)
  (if (i64.eqz (local.get $x)) (then (return (i32.const 0))))
  (call $i64_normalize! (local.get $x)) (local.set $shift) (local.set $x)
  (call $f32_pack_word! (i32.const 0)
    (i32.sub (i32.const 189) (local.get $shift))
    (call $sticky! (call $high! (local.get $x)) (call $low! (local.get $x)))))

(func $i64_to_f32 (export "i64_to_f32") (param $x i64) (result i32)
  (call $top_bit! (call $high! (local.get $x)))
  (i32.or (call $u64_to_f32 (call $i64_abs! (local.get $x)))))

(func $word_to_f64! (param $x i32) (param $sign i32) (result i64)
  (local $shift i32)
  (if (i32.eqz (local.get $x)) (then (return (i64.const 0))))
  (local.set $shift (i32.clz (local.get $x)))
  (local.set $x (call $shl_sat! (local.get $x) (local.get $shift)))
  (call $pair!
    (i32.shl (local.get $x) (i32.const 21))
    (i32.add
      (i32.add (local.get $sign) (i32.shl (i32.sub (i32.const 1053) (local.get $shift)) (i32.const 20)))
      (i32.shr_u (local.get $x) (i32.const 11)))))

(func $u32_to_f64 (export "u32_to_f64") (param $x i32) (result i64)
  (call $word_to_f64! (local.get $x) (i32.const 0)))

(func $i32_to_f64 (export "i32_to_f64") (param $x i32) (result i64)
  (call $word_to_f64! (call $i32_signed! (local.get $x) (local.get $x)) (call $top_bit! (local.get $x))))

(func $u64_to_f64 (export "u64_to_f64") (param $x i64) (result i64)
  (local $shift i32)
  (if (i64.eqz (local.get $x)) (then (return (i64.const 0))))
  (call $i64_normalize! (local.get $x)) (local.set $shift) (local.set $x)
  (call $f64_pack! (i32.const 0)
    (i32.sub (i32.const 1085) (local.get $shift))
    (i64.shr_u (local.get $x) (i64.const 11))
    (i32.shl (call $low! (local.get $x)) (i32.const 21))))

(func $i64_to_f64 (export "i64_to_f64") (param $x i64) (result i64)
  (i64.and (local.get $x) (i64.const 0x80000000_00000000))
  (i64.or (call $u64_to_f64 (call $i64_abs! (local.get $x)))))

(func $f32_to_f64 (export "f32_to_f64") (param $x i32) (result i64)
  (local $sign i32) (local $rebias i32) (local $shift i32)
  (local.set $sign (call $top_bit! (local.get $x)))
  (local.set $x (call $f32_abs! (local.get $x)))
  ;; The biases differ by 896.
  (local.set $rebias (i32.const 0x38000000))
  (if (i32.ge_u (i32.sub (local.get $x) (i32.const 0x800000)) (i32.const 0x7f000000))
    (then
      (call $cold!)
      (if (i32.eqz (local.get $x)) (then (return (call $f64_zero! (local.get $sign)))))
      (if (i32.gt_u (local.get $x) (i32.const 0x7f800000)) (then (return (call $f64_nan!))))
      (if (i32.eq (local.get $x) (i32.const 0x7f800000)) (then (return (call $f64_infinity! (local.get $sign)))))
      (local.set $shift (i32.sub (i32.clz (local.get $x)) (i32.const 8)))
      (local.set $x (call $shl_sat! (local.get $x) (local.get $shift)))
      (local.set $rebias (i32.sub (local.get $rebias) (i32.shl (local.get $shift) (i32.const 20))))))
  (call $pair!
    (i32.shl (local.get $x) (i32.const 29))
    (i32.add (i32.add (local.get $sign) (local.get $rebias)) (i32.shr_u (local.get $x) (i32.const 3)))))

;; A zero or a subnormal is given a leading one too: it is far too small for that to matter.
(func $f64_to_f32 (export "f64_to_f32") (param $x i64) (result i32)
  (local $e i32) (local $m i32)
  (local.set $e (i32.sub (call $f64_exponent! (local.get $x)) (i32.const 897)))
  (local.set $m
    (call $sticky!
      (i32.shr_u (call $high! (call $f64_top_significand! (local.get $x))) (i32.const 1))
      (i32.shl (call $low! (local.get $x)) (i32.const 10))))
  (if (i32.ge_u (local.get $e) (i32.const 254))
    (then
      (call $cold!)
      (if (call $f64_is_nan! (local.get $x)) (then (return (call $f32_nan!))))
      (return (call $f32_round_extreme (call $f64_sign! (local.get $x)) (local.get $e) (local.get $m)))))
  (call $f32_pack! (call $f64_sign! (local.get $x)) (local.get $e) (local.get $m)))
