;; Instances tail-call each other, by imports, through a shared table and by typed references. The chains take no stack.
;; Expected values are those of Wasmtime 51.

(module
  (type $t (func (param i32 i32) (result i32)))
  (table (export "next") 1 funcref)
  (func (export "step") (type $t)
    (if (i32.eqz (local.get 0)) (then (return (local.get 1))))
    (return_call_indirect (type $t) (i32.sub (local.get 0) (i32.const 1)) (local.get 1) (i32.const 0))))
(register "left")

(module
  (import "left" "next" (table 1 funcref))
  (import "left" "step" (func $step (param i32 i32) (result i32)))
  (elem (i32.const 0) $count)
  (func $count (export "count") (param i32 i32) (result i32)
    (return_call $step (local.get 0) (i32.add (local.get 1) (i32.const 2))))
  (export "step" (func $step)))
(assert_return (invoke "count" (i32.const 0) (i32.const 0)) (i32.const 2))
(assert_return (invoke "count" (i32.const 20_000) (i32.const 0)) (i32.const 40_002))
(assert_return (invoke "step" (i32.const 3) (i32.const 0)) (i32.const 6))

;; Three instances in a ring. Their types differ, so the results lie at other offsets, and one has more arguments than
;; the hub's own calls have room for.
(module $hub
  (type $get (func (result i32)))
  (type $short (func (param i32 i64) (result i64 (ref null $get) f64)))
  (table (export "ring") 2 (ref null $short))
  (func (export "with references") (param $count i32) (param (ref null $get) i64 (ref null $get)) (result i64 (ref null $get) f64)
    (if (i32.eqz (local.get $count)) (then (return (local.get 2) (local.get 3) (f64.const 0.5))))
    (drop (i32.div_u (i32.const 1) (i32.sub (local.get $count) (i32.const -7))))
    (return_call $onward (i32.sub (local.get $count) (i32.const 1)) (local.get 2)))
  (func $onward (type $short) (return_call_ref $short (local.get 0) (local.get 1) (table.get (i32.const 0))))
  ;; This call is no tail call, so its callee must come back to it.
  (func (export "nested") (type $short) (local $f (ref null $get))
    (call $onward (local.get 0) (local.get 1))
    (drop) (local.set $f) (i64.add (i64.const 1_000_000)) (local.get $f) (f64.const 2)))
(register "hub")

(module
  (type $get (func (result i32)))
  (import "hub" "with references" (func $next (param i32 (ref null $get) i64 (ref null $get)) (result i64 (ref null $get) f64)))
  (func $seven (type $get) (i32.const 7))
  (elem declare func $seven)
  (func (export "long") (param i32 i64 i64 i64 i64 i64 i64 f32 i64 i64 i64 i64) (result i64 (ref null $get) f64)
    (return_call $next (local.get 0) (ref.null $get) (i64.add (local.get 1) (local.get 11)) (ref.func $seven))))
(register "wide")

(module
  (type $get (func (result i32)))
  (type $short (func (param i32 i64) (result i64 (ref null $get) f64)))
  (import "hub" "ring" (table 2 (ref null $short)))
  (import "hub" "nested" (func $nested (type $short)))
  (import "wide" "long" (func $long (param i32 i64 i64 i64 i64 i64 i64 f32 i64 i64 i64 i64) (result i64 (ref null $get) f64)))
  (elem (i32.const 0) (ref null $short) (ref.func $start) (ref.func $nested))
  (func $start (type $short)
    (return_call $long (local.get 0) (local.get 1) (i64.const 2) (i64.const 3) (i64.const 4) (i64.const 5) (i64.const 6)
      (f32.const 7) (i64.const 8) (i64.const 9) (i64.const 10) (i64.const 3)))
  (func $through (type $short) (return_call_ref $short (local.get 0) (local.get 1) (table.get (i32.const 1))))
  (func $unpack (param i64 (ref null $get) f64) (result i64 i32 f64) (local.get 0) (call_ref $get (local.get 1)) (local.get 2))
  (func (export "ring") (param i32) (result i64 i32 f64) (call $unpack (call $start (local.get 0) (i64.const 0))))
  (func (export "nested") (param i32) (result i64 i32 f64) (call $unpack (call $through (local.get 0) (i64.const 0))))
  (func (export "break") (table.set (i32.const 0) (ref.null $short))))
(assert_return (invoke "ring" (i32.const 0)) (i64.const 3) (i32.const 7) (f64.const 0.5))
(assert_return (invoke "ring" (i32.const 5_000)) (i64.const 15_003) (i32.const 7) (f64.const 0.5))
(assert_trap (invoke "ring" (i32.const -3)) "integer divide by zero")
(assert_return (invoke "nested" (i32.const 5_000)) (i64.const 1_015_003) (i32.const 7) (f64.const 2))
(invoke "break")
(assert_trap (invoke "ring" (i32.const 1)) "null reference")
(assert_return (invoke "ring" (i32.const 0)) (i64.const 3) (i32.const 7) (f64.const 0.5))
