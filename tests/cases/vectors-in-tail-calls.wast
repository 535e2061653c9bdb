;; Vectors that do not fit in a tail call's registers stay within the room kept for them, and leave the globals alone.
(module
  (global $before (mut i64) (i64.const 1)) (global $after (mut v128) (v128.const i64x2 2 3))
  (func (export "touch") (global.set $before (i64.const 0)) (global.set $after (v128.const i64x2 0 0)))
  (func (export "globals") (result i64 v128) (global.get $before) (global.get $after))
  (table funcref (elem $last $last $first))
  (func $last (param v128 v128 v128 v128 v128 v128) (result v128) (i32x4.add (local.get 0) (local.get 5)))
  (func $first (param v128 v128 v128 v128 v128 v128) (result v128) (local.get 4))
  (func (export "call") (param $v v128) (param $index i32) (result v128)
    (return_call_indirect (param v128 v128 v128 v128 v128 v128) (result v128)
      (local.get $v) (local.get $v) (local.get $v) (local.get $v) (local.get $v) (local.get $v) (local.get $index))))
(assert_return (invoke "call" (v128.const i32x4 5 6 7 8) (i32.const 1)) (v128.const i32x4 10 12 14 16))
(assert_return (invoke "globals") (i64.const 1) (v128.const i64x2 2 3))
