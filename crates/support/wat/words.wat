;; Small steps that several files share.

(func $top_bit! (param $x i32) (result i32)
  (i32.and (local.get $x) (i32.const 0x80000000)))

(func $is_negative! (param $x i32) (result i32)
  (i32.lt_s (local.get $x) (i32.const 0)))

;; `x`, with its lowest bit set if any bit of `lost` is. That "sticky" bit tells a tie from a near tie.
(func $sticky! (param $x i32) (param $lost i32) (result i32)
  (select (i32.or (local.get $x) (i32.const 1)) (local.get $x) (local.get $lost)))

;; The count is 0 to 255.
(func $shr_sticky! (param $x i32) (param $count i32) (result i32)
  (local $kept i32)
  (local.set $kept (call $shr_sat_u! (local.get $x) (local.get $count)))
  (call $sticky! (local.get $kept) (i32.ne (call $shl_sat! (local.get $kept) (local.get $count)) (local.get $x))))

;; The high word of `high:low` shifted left by 0 to 32.
(func $funnel! (param $high i32) (param $low i32) (param $count i32) (result i32)
  (i32.or
    (call $shl_sat! (local.get $high) (local.get $count))
    (call $shr_sat_u! (local.get $low) (i32.sub (i32.const 32) (local.get $count)))))

(func $mul_high! (param $a i32) (param $b i32) (result i32)
  (call $high! (call $mul_wide_u! (local.get $a) (local.get $b))))

;; `x`, negated if the top bit of `sign` is set.
(func $i32_signed! (param $x i32) (param $sign i32) (result i32)
  (local.set $sign (i32.shr_s (local.get $sign) (i32.const 31)))
  (i32.sub (i32.xor (local.get $x) (local.get $sign)) (local.get $sign)))

(func $i64_signed! (param $x i64) (param $sign i32) (result i64)
  (local $mask i64)
  (local.set $sign (i32.shr_s (local.get $sign) (i32.const 31)))
  (local.set $mask (call $pair! (local.get $sign) (local.get $sign)))
  (i64.sub (i64.xor (local.get $x) (local.get $mask)) (local.get $mask)))

(func $i64_abs! (param $x i64) (result i64)
  (call $i64_signed! (local.get $x) (call $high! (local.get $x))))

;; The square root of an `x` of at least 2^30, rounded either down or to one more than that. A linear estimate is within
;; 10%, and two Newton steps leave an excess below 0.5.
(func $rough_root! (param $x i32) (result i32)
  (call $root_step! (local.get $x)
    (call $root_step! (local.get $x) (i32.add (i32.shr_u (local.get $x) (i32.const 17)) (i32.const 0x6c00)))))

(func $root_step! (param $x i32) (param $root i32) (result i32)
  (i32.shr_u (i32.add (local.get $root) (i32.div_u (local.get $x) (local.get $root))) (i32.const 1)))
