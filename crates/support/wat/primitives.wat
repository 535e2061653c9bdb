;; The conventions of these files, and the operations that the IR has and WebAssembly lacks.
;;
;; - The files are the fields of one module. Its exports are the routines.
;; - A function whose name ends in `!` is expanded where it is called. If the rest of its name is that of an
;;   operation of the IR, it becomes that operation, and its body serves only to run the module in tests.
;; - An address is a native pointer of any alignment. Nothing is checked, divisors included.
;; - A float is its bits. Every NaN that comes out is canonical, which the standard always allows.

(memory (export "memory") 1)

;; Marks the code from here on as unlikely to run, until it joins code that is likely.
(func $cold!)

(func $low! (param $x i64) (result i32)
  (i32.wrap_i64 (local.get $x)))

(func $high! (param $x i64) (result i32)
  (i32.wrap_i64 (i64.shr_u (local.get $x) (i64.const 32))))

(func $pair! (param $low i32) (param $high i32) (result i64)
  (i64.or (i64.extend_i32_u (local.get $low)) (i64.shl (i64.extend_i32_u (local.get $high)) (i64.const 32))))

(func $mul_wide_u! (param $a i32) (param $b i32) (result i64)
  (i64.mul (i64.extend_i32_u (local.get $a)) (i64.extend_i32_u (local.get $b))))

;; These two shift by the low byte of the count, so that 32 to 255 give 0.
(func $shl_sat! (param $x i32) (param $count i32) (result i32)
  (select (i32.const 0) (i32.shl (local.get $x) (local.get $count)) (i32.and (local.get $count) (i32.const 0xe0))))

(func $shr_sat_u! (param $x i32) (param $count i32) (result i32)
  (select (i32.const 0) (i32.shr_u (local.get $x) (local.get $count)) (i32.and (local.get $count) (i32.const 0xe0))))

;; These two access a word whose address is a multiple of 4.
(func $load_word! (param $address i32) (result i32)
  (if (i32.and (local.get $address) (i32.const 3)) (then (unreachable)))
  (i32.load (local.get $address)))

(func $store_word! (param $address i32) (param $word i32)
  (if (i32.and (local.get $address) (i32.const 3)) (then (unreachable)))
  (i32.store (local.get $address) (local.get $word)))
