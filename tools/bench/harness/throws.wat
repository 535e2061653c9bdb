;; `run` throws and catches TRIPS times, through DEPTH frames of the function in the slot THROUGH.
(module
  (memory (export "memory") 1)
  (tag $error (param i32))
  (global $cleanups (mut i32) (i32.const 0))

  ;; Each call is through this table, so that no compiler can inline the throw into its handler.
  (table $steps 3 funcref)
  (type $step (func (param $depth i32) (param $value i32) (result i32)))
  (elem (table $steps) (i32.const 0) func $throw $plain $cleaning)

  (func $throw (type $step) (param $depth i32) (param $value i32) (result i32) (throw $error (local.get $value)))
  (func $plain (type $step) (param $depth i32) (param $value i32) (result i32)
    (i32.add (i32.const 1)
      (call_indirect $steps (type $step) (i32.sub (local.get $depth) (i32.const 1)) (local.get $value)
        (select (i32.const 1) (i32.const 0) (i32.gt_u (local.get $depth) (i32.const 1))))))
  ;; As a frame with a destructor does.
  (func $cleaning (type $step) (param $depth i32) (param $value i32) (result i32)
    (block $caught (result exnref)
      (try_table (catch_all_ref $caught)
        (return (call_indirect $steps (type $step) (i32.sub (local.get $depth) (i32.const 1)) (local.get $value)
          (select (i32.const 2) (i32.const 0) (i32.gt_u (local.get $depth) (i32.const 1))))))
      (unreachable))
    (global.set $cleanups (i32.add (global.get $cleanups) (i32.const 1)))
    (throw_ref))

  (func (export "run") (param $seed i32) (result i32) (local $trips i32) (local $sum i32)
    (global.set $cleanups (i32.const 0))
    (local.set $trips (i32.const TRIPS))
    (loop $again
      (local.set $sum (i32.add (i32.rotl (local.get $sum) (i32.const 5))
        (block $caught (result i32)
          (try_table (result i32) (catch $error $caught)
            (call_indirect $steps (type $step)
              (i32.const DEPTH) (i32.add (local.get $seed) (local.get $trips)) (i32.const THROUGH))))))
      (br_if $again (local.tee $trips (i32.sub (local.get $trips) (i32.const 1)))))
    (i32.or (i32.add (local.get $sum) (global.get $cleanups)) (i32.const 1))))
