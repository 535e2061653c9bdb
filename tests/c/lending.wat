(module
  (import "host" "table" (table $shared 4 funcref))
  (import "host" "slot" (global $slot i32))
  (import "host" "visit" (func $visit))
  (memory 1)
  (table $own 64 funcref)
  (elem (table $shared) (global.get $slot) func $pass)
  (elem $spare func $pass $pass $pass $pass $pass $pass $pass $pass $pass)
  (data $text "0123456789012345678901234567890123456789012345678901234567890123456789")

  ;; Passes the call to the slot in the route's low byte, if there is one. Then it makes its trips, and visits the
  ;; host on the fifth. All that takes one unit more than its trips.
  (func $pass (export "pass") (param $route i32) (param $trips i32) (local $done i32)
    (if (local.get $route) (then
      (call_indirect $shared (param i32 i32)
        (i32.shr_u (local.get $route) (i32.const 8)) (local.get $trips) (i32.and (local.get $route) (i32.const 255)))))
    (loop $again
      (if (i32.eq (local.get $done) (i32.const 4)) (then (call $visit)))
      (br_if $again (i32.ne (local.tee $done (i32.add (local.get $done) (i32.const 1))) (local.get $trips)))))

  (func (export "fill") (param i32) (memory.fill (i32.const 0) (i32.const 7) (local.get 0)))
  (func (export "copy") (param i32) (memory.copy (i32.const 1) (i32.const 0) (local.get 0)))
  (func (export "others")
    (memory.init $text (i32.const 0) (i32.const 0) (i32.const 70))
    (table.fill $own (i32.const 0) (ref.null func) (i32.const 64))
    (table.copy $own $own (i32.const 0) (i32.const 1) (i32.const 32))
    (table.init $own $spare (i32.const 0) (i32.const 0) (i32.const 9))))
