(module
  (type $step (sub (func (param i32) (result i32))))
  (type $even (sub $step (func (param i32) (result i32))))
  (import "host" "visit" (func $visit (param i32) (result i32)))
  (global $next (export "next") (mut (ref null $step)) (ref.null $step))
  (func (export "double") (type $even) (i32.shl (call $visit (local.get 0)) (i32.const 1)))
  (func (export "other") (param i64))
  ;; Counts down, by tail calls of `next`.
  (func (export "bounce") (type $step)
    (if (i32.eqz (local.get 0)) (then (return_call $visit (i32.const 21))))
    (return_call_ref $step (i32.sub (local.get 0) (i32.const 1)) (global.get $next))))
