;; An exception that is caught leaves the guest's stack pointer as it was at the throw, under either `--trap-stack`.
(module
  (memory 1) (tag $none)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func $deep (param $depth i32) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 16))))
    (i32.store (local.get $frame) (local.get $depth))
    (if (i32.eqz (local.get $depth)) (then (throw $none)))
    (call $deep (i32.sub (local.get $depth) (i32.const 1)))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 16))))
  (func $look (result i32) (global.get $__stack_pointer))
  (func (export "reset") (global.set $__stack_pointer (i32.const 4096)))
  (func (export "look") (result i32) (call $look))
  (func (export "read_by_the_handler") (param i32) (result i32)
    (block (try_table (catch_all 0) (call $deep (local.get 0))))
    (global.get $__stack_pointer) (global.set $__stack_pointer (i32.const 4096)))
  (func (export "read_by_a_callee") (param i32) (result i32)
    try (call $deep (local.get 0)) catch $none end
    (call $look) (global.set $__stack_pointer (i32.const 4096)))
  (func (export "set_on_one_path") (param i32)
    (block (try_table (catch_all 0) (call $deep (i32.const 0))))
    (if (local.get 0) (then (global.set $__stack_pointer (i32.const 2048)))))
  (func $pass_on try (call $deep (i32.const 1)) catch_all (rethrow 0) end)
  (func (export "thrown_again") (result i32)
    try (call $pass_on) catch_all end
    (global.get $__stack_pointer) (global.set $__stack_pointer (i32.const 4096)))
  ;; What is left on the stack adds up, until a frame lies below address 0.
  (func (export "leak") (loop $again (try_table (catch_all $again) (call $deep (i32.const 3))))))

(assert_return (invoke "read_by_the_handler" (i32.const 2)) (i32.const 4048))
(assert_return (invoke "read_by_a_callee" (i32.const 0)) (i32.const 4080))
(invoke "set_on_one_path" (i32.const 0))
(assert_return (invoke "look") (i32.const 4080))
(invoke "set_on_one_path" (i32.const 1))
(assert_return (invoke "look") (i32.const 2048))
(invoke "reset")
(assert_return (invoke "thrown_again") (i32.const 4064))
(assert_trap (invoke "leak") "out of bounds memory access")

;; Here every handler sets the pointer as a toolchain's does, so the optimizer may bound it.
(module
  (memory 1) (tag $none)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func $deep (param $depth i32) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 256))))
    (i32.store offset=4 (local.get $frame) (local.get $depth))
    (if (i32.eqz (local.get $depth)) (then (throw $none)))
    (call $deep (i32.sub (local.get $depth) (i32.const 1)))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 256))))
  (func (export "balanced") (param $depth i32) (param $count i32) (result i32) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 16))))
    (loop $again
      try (call $deep (local.get $depth)) catch_all (global.set $__stack_pointer (local.get $frame)) end
      (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (global.get $__stack_pointer) (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 16)))))
(assert_return (invoke "balanced" (i32.const 10) (i32.const 100)) (i32.const 4080))
(assert_trap (invoke "balanced" (i32.const 16) (i32.const 1)) "out of bounds memory access")
