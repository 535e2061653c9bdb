(module
  (import "host" "act" (func $act (param i32) (result i32)))
  (import "host" "error" (tag $error (param i32)))
  (tag $mixed (export "mixed") (param i64 f32 v128 externref f64))
  (tag $private (param i32))
  (memory 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (global $kept (mut exnref) (ref.null exn))

  (func (export "stack") (result i32) (global.get $__stack_pointer))
  ;; Throws from within a frame on the guest's stack.
  (func $throw (export "throw") (param $which i32) (param externref) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 32))))
    (if (i32.eq (local.get $which) (i32.const 1)) (then (throw $error (i32.const 11))))
    (if (i32.eq (local.get $which) (i32.const 2))
      (then (throw $mixed (i64.const -2) (f32.const 1.5) (v128.const i64x2 3 4) (local.get 1) (f64.const 2.5))))
    (if (i32.eq (local.get $which) (i32.const 3)) (then (throw $private (i32.const 33))))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 32))))

  (func (export "pass") (param i32) (result i32) (call $act (local.get 0)))
  ;; Gives the import's result, the value of an error, the sum of a mixed one's numbers, or -1 for any other exception.
  (func (export "guard") (param i32) (result i32) (local $last f64) (local $vector v128)
    (block $other
      (block $mixed (result i64 f32 v128 externref f64)
        (return
          (try_table (result i32) (catch $error 2) (catch $private 2) (catch $mixed $mixed) (catch_all $other)
            (call $act (local.get 0)))))
      (local.set $last) (drop) (local.set $vector)
      (i64.add (i64.trunc_f32_s)) (i64.add (i64x2.extract_lane 1 (local.get $vector)))
      (return (i32.wrap_i64 (i64.add (i64.trunc_f64_s (local.get $last))))))
    (i32.const -1))

  (func $make (param i32) (result exnref) (try_table (catch_all_ref 0) (throw $error (local.get 0))) (unreachable))
  (func $read (param exnref) (result i32) (try_table (catch $error 0) (throw_ref (local.get 0))) (unreachable))
  (func (export "churn") (param $count i32)
    (loop (drop (call $make (i32.const -1))) (br_if 0 (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))
  ;; Holds so many exnrefs while the import runs, and sums them and its result.
  (func $hold (export "hold") (param $depth i32) (param $action i32) (result i32) (local $held exnref)
    (if (i32.eqz (local.get $depth)) (then (return (call $act (local.get $action)))))
    (local.set $held (call $make (local.get $depth)))
    (i32.add (call $hold (i32.sub (local.get $depth) (i32.const 1)) (local.get $action)) (call $read (local.get $held))))
  (func (export "keep") (param i32)
    (global.set $kept (block (result exnref) (try_table (catch_all_ref 0) (drop (call $act (local.get 0)))) (unreachable))))
  (func (export "release") (global.get $kept) (global.set $kept (ref.null exn)) (throw_ref))
  (func (export "take") (param exnref)))
