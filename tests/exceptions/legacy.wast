;; The legacy form: try, catch, catch_all, rethrow and delegate. oracle.js runs this script too.
(module
  (tag $none) (tag $other) (tag $number (param i32)) (tag $mixed (param i64 f32 i32 f64))
  (global $trace (mut i32) (i32.const 0))
  (table funcref (elem $quiet $raise $raise_in_tail $quiet))

  (func $note (param i32) (global.set $trace (i32.add (i32.mul (global.get $trace) (i32.const 10)) (local.get 0))))
  (func (export "trace") (result i32) (global.get $trace) (global.set $trace (i32.const 0)))
  (func $quiet (param i32) (result i32) (i32.const 100))
  ;; 0 returns, 1 to 3 throw a tag each, 4 traps, and any other is thrown as a number.
  (func $raise (export "raise") (param i32) (result i32)
    (if (i32.eqz (local.get 0)) (then (return (i32.const 50))))
    (if (i32.eq (local.get 0) (i32.const 1)) (then (throw $none)))
    (if (i32.eq (local.get 0) (i32.const 2)) (then (throw $other)))
    (if (i32.eq (local.get 0) (i32.const 3))
      (then (throw $mixed (i64.const 0x700000001) (f32.const 20) (i32.const 300) (f64.const 4000))))
    (if (i32.eq (local.get 0) (i32.const 4)) (then (unreachable)))
    (throw $number (local.get 0)))
  (func $raise_in_tail (param i32) (result i32)
    try (return_call $raise (local.get 0)) catch_all end
    (i32.const -1))
  (func $sum (param i64 f32 i32 f64) (result i32)
    (i32.add (i32.add (i32.wrap_i64 (i64.shr_u (local.get 0) (i64.const 32))) (i32.trunc_f32_s (local.get 1)))
             (i32.add (local.get 2) (i32.trunc_f64_s (local.get 3)))))

  (func (export "clauses") (param i32) (result i32)
    try (result i32) (call $raise (local.get 0))
    catch $none (i32.const 1)
    catch $number
    catch $none (i32.const -1)
    catch $mixed (call $sum)
    catch_all (i32.const 9)
    end)
  (func (export "unmatched") (param i32) (result i32)
    try (result i32) (call $raise (local.get 0)) catch $none (i32.const 1) end)
  (func (export "no_clause") (param i32) (result i32)
    try (result i32) try (result i32) (call $raise (local.get 0)) end catch $number end)
  (func (export "nothing_throws") (result i32)
    try (result i32) (i32.const 1) catch $number try (result i32) (rethrow 1) catch_all (i32.const 2) end (drop) end)
  (func (export "operands_beneath") (param i32) (result i32)
    (i32.const 1000) (i32.const 7)
    try (param i32) (result i32) (i32.const 8) (call $raise (local.get 0)) (i32.add) (i32.add) catch $number end
    (i32.add))
  (func (export "locals_at_the_throw") (param i32 i32) (result i32) (local $step i32)
    try
      (local.set $step (i32.const 1)) (drop (call $raise (local.get 0)))
      (local.set $step (i32.const 2)) (drop (call $raise (local.get 1)))
      (local.set $step (i32.const 3))
    catch_all (local.set $step (i32.add (local.get $step) (i32.const 10)))
    end
    (local.get $step))
  (func (export "thrown_in_a_clause") (param i32) (result i32)
    try (result i32)
      try (result i32) (throw $none) catch $none (call $raise (local.get 0)) catch $number (drop) (i32.const -1) end
    catch $number
    end)
  (func (export "branches") (param i32) (result i32)
    (block $out (result i32)
      try (result i32) (br_if 0 (i32.const 1) (i32.eqz (local.get 0))) (drop) (call $raise (local.get 0))
      catch $none (br 0 (i32.const 2))
      catch $other (br $out (i32.const 3))
      catch_all (return (i32.const 4))
      end
      (i32.add (i32.const 10))))
  (func (export "indirect") (param i32 i32) (result i32)
    try (result i32) (call_indirect (param i32) (result i32) (local.get 1) (local.get 0)) catch $number end)
  (func (export "after_unreachable_code") (result i32)
    try (result i32)
      (throw $number (i32.const 5))
      try (nop) catch_all (rethrow 0) end
      try (nop) delegate 0
    catch $number
    end)

  ;; Another exception is thrown and caught while the first waits to be thrown again.
  (func $clean_up (param i32) (call $note (local.get 0)) try (drop (call $raise (i32.const 99))) catch_all end)
  (func $frames (param $depth i32) (param $what i32) (result i32)
    (if (i32.eqz (local.get $depth)) (then (return (call $raise (local.get $what)))))
    try (result i32) (call $frames (i32.sub (local.get $depth) (i32.const 1)) (local.get $what))
    catch_all (call $clean_up (local.get $depth)) (rethrow 0)
    end)
  (func (export "destructors") (param i32) (result i32)
    try (result i32) (call $frames (i32.const 4) (local.get 0)) catch $number catch $mixed (call $sum) end)
  (func (export "rethrow_which") (param i32) (result i32)
    try (result i32)
      try (result i32) (throw $number (i32.const 11))
      catch $number (drop)
        try (result i32) (throw $number (i32.const 22))
        catch_all
          (call $clean_up (i32.const 0))
          (if (i32.eqz (local.get 0)) (then (rethrow 1)))
          (if (i32.eq (local.get 0) (i32.const 1)) (then (rethrow 2)))
          (i32.const 33)
        end
      end
    catch $number
    end)
  (func (export "rethrow_often") (param $count i32) (result i32) (local $sum i32)
    try (throw $number (i32.const 3))
    catch_all
      (loop $again
        try (result i32)
          try (result i32) (call $raise (i32.const 1000)) catch_all (rethrow 0) end
        catch $number
        end
        try (result i32) (rethrow 2) catch $number end
        (local.set $sum (i32.add (i32.add) (local.get $sum)))
        (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    end
    (local.get $sum))

  (func (export "delegate_to_the_next") (param i32) (result i32)
    try (result i32) try (result i32) (call $raise (local.get 0)) delegate 0 catch $number end)
  (func (export "delegate_past_one") (param i32) (result i32)
    try (result i32)
      try (result i32) try (result i32) (call $raise (local.get 0)) delegate 1 catch_all (i32.const -1) end
    catch $number
    end)
  (func (export "delegate_to_a_block") (param i32) (result i32)
    try (result i32)
      (block (result i32)
        try (result i32) try (result i32) (call $raise (local.get 0)) delegate 1 catch_all (i32.const -1) end)
    catch $number
    end)
  (func (export "delegate_to_a_clause") (param i32) (result i32)
    try (result i32)
      try (result i32) (throw $none)
      catch $none try (result i32) (call $raise (local.get 0)) delegate 0
      catch_all (i32.const -1)
      end
    catch $number
    end)
  (func $delegate_to_the_caller (export "delegate_to_the_host") (param i32) (result i32)
    try (result i32) try (result i32) (call $raise (local.get 0)) delegate 1 catch_all (i32.const -1) end)
  (func (export "delegate_to_the_caller") (param i32) (result i32)
    try (result i32) (call $delegate_to_the_caller (local.get 0)) catch $number end))

(assert_return (invoke "raise" (i32.const 0)) (i32.const 50))
(assert_exception (invoke "raise" (i32.const 1)))
(assert_return (invoke "clauses" (i32.const 0)) (i32.const 50))
(assert_return (invoke "clauses" (i32.const 1)) (i32.const 1))
(assert_return (invoke "clauses" (i32.const 2)) (i32.const 9))
(assert_return (invoke "clauses" (i32.const 3)) (i32.const 4327))
(assert_trap (invoke "clauses" (i32.const 4)) "unreachable")
(assert_return (invoke "clauses" (i32.const 77)) (i32.const 77))
(assert_return (invoke "unmatched" (i32.const 1)) (i32.const 1))
(assert_exception (invoke "unmatched" (i32.const 2)))
(assert_return (invoke "no_clause" (i32.const 8)) (i32.const 8))
(assert_return (invoke "nothing_throws") (i32.const 1))
(assert_return (invoke "operands_beneath" (i32.const 0)) (i32.const 1065))
(assert_return (invoke "operands_beneath" (i32.const 6)) (i32.const 1006))
(assert_return (invoke "locals_at_the_throw" (i32.const 0) (i32.const 0)) (i32.const 3))
(assert_return (invoke "locals_at_the_throw" (i32.const 1) (i32.const 0)) (i32.const 11))
(assert_return (invoke "locals_at_the_throw" (i32.const 0) (i32.const 1)) (i32.const 12))
(assert_return (invoke "thrown_in_a_clause" (i32.const 0)) (i32.const 50))
(assert_return (invoke "thrown_in_a_clause" (i32.const 6)) (i32.const 6))
(assert_exception (invoke "thrown_in_a_clause" (i32.const 1)))
(assert_return (invoke "branches" (i32.const 0)) (i32.const 11))
(assert_return (invoke "branches" (i32.const 1)) (i32.const 12))
(assert_return (invoke "branches" (i32.const 2)) (i32.const 3))
(assert_return (invoke "branches" (i32.const 3)) (i32.const 4))
(assert_return (invoke "indirect" (i32.const 0) (i32.const 7)) (i32.const 100))
(assert_return (invoke "indirect" (i32.const 1) (i32.const 7)) (i32.const 7))
(assert_return (invoke "indirect" (i32.const 2) (i32.const 8)) (i32.const 8))
(assert_return (invoke "indirect" (i32.const 2) (i32.const 0)) (i32.const 50))
(assert_trap (invoke "indirect" (i32.const 4) (i32.const 0)) "undefined element")
(assert_return (invoke "after_unreachable_code") (i32.const 5))
(assert_return (invoke "destructors" (i32.const 0)) (i32.const 50))
(assert_return (invoke "trace") (i32.const 0))
(assert_return (invoke "destructors" (i32.const 7)) (i32.const 7))
(assert_return (invoke "trace") (i32.const 1234))
(assert_return (invoke "destructors" (i32.const 3)) (i32.const 4327))
(assert_exception (invoke "destructors" (i32.const 1)))
(assert_trap (invoke "destructors" (i32.const 4)) "unreachable")
(assert_return (invoke "trace") (i32.const 12341234))
(assert_return (invoke "rethrow_which" (i32.const 0)) (i32.const 22))
(assert_return (invoke "rethrow_which" (i32.const 1)) (i32.const 11))
(assert_return (invoke "rethrow_which" (i32.const 2)) (i32.const 33))
(assert_return (invoke "rethrow_often" (i32.const 1000)) (i32.const 1003000))
(assert_return (invoke "delegate_to_the_next" (i32.const 0)) (i32.const 50))
(assert_return (invoke "delegate_to_the_next" (i32.const 5)) (i32.const 5))
(assert_return (invoke "delegate_past_one" (i32.const 6)) (i32.const 6))
(assert_return (invoke "delegate_to_a_block" (i32.const 7)) (i32.const 7))
(assert_return (invoke "delegate_to_a_clause" (i32.const 8)) (i32.const 8))
(assert_return (invoke "delegate_to_the_caller" (i32.const 9)) (i32.const 9))
(assert_exception (invoke "delegate_to_the_host" (i32.const 9)))

(assert_invalid (module (func try (rethrow 0) end)) "invalid rethrow label")
(assert_invalid (module (func try delegate 1)) "unknown label")
(assert_invalid (module (tag (param i32)) (func try catch 0 end)) "type mismatch")
