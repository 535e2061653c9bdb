;; A guest that tries every way out that we know of. sandbox.c calls it.
(module
  (import "host" "again" (func $again (param i32)))
  (type $plain (func))
  (memory $first 1 2)
  (memory $second 1 1)
  (table $table (export "table") 4 4 funcref)
  (table $constant 2 2 funcref)
  (global $frames (mut i32) (i32.const 4096))
  (elem (table $table) (i32.const 0) func $endless $store8)
  (elem (table $constant) (i32.const 0) func $store8)
  (elem $functions func $endless $endless)
  (data $bytes "0123456789abcdef")

  (func $store8 (export "store8") (param i32) (i32.store8 (local.get 0) (i32.const 1)))
  (func (export "store16") (param i32) (i32.store16 (local.get 0) (i32.const -1)))
  (func (export "store32") (param i32) (i32.store (local.get 0) (i32.const -1)))
  (func (export "store64") (param i32) (f64.store (local.get 0) (f64.const 0.1)))
  (func (export "store128") (param i32) (v128.store (local.get 0) (v128.const i64x2 -1 -1)))
  (func (export "store_second") (param i32) (i32.store $second (local.get 0) (i32.const -1)))
  (func (export "load64") (param i32) (global.set $frames (i32.wrap_i64 (i64.load (local.get 0)))))
  (func (export "unused_load") (param i32) (drop (i32.load8_u (local.get 0))))
  (func (export "wrapped_offset") (param i32) (i32.store offset=0xfffffff0 (local.get 0) (i32.const -1)))
  (func (export "neighbours") (param i32)
    (i32.store (i32.add (local.get 0) (i32.const 8)) (i32.const -1))
    (i32.store offset=4 (local.get 0) (i32.const -1))
    (i32.store (local.get 0) (i32.const -1)))
  (func (export "fill") (param i32) (memory.fill (local.get 0) (i32.const 1) (i32.const 64)))
  (func (export "fill_count") (param i32) (memory.fill (i32.const 64) (i32.const 1) (local.get 0)))
  (func (export "copy_to") (param i32) (memory.copy (local.get 0) (i32.const 0) (i32.const 16)))
  (func (export "copy_from") (param i32) (memory.copy $second $first (i32.const 0) (local.get 0) (i32.const 300)))
  (func (export "init") (param i32) (memory.init $bytes (local.get 0) (i32.const 0) (i32.const 16)))

  (func (export "sweep") (param $address i32) (param $step i32)
    (loop $next
      (i32.store (local.get $address) (local.get $address))
      (local.set $address (i32.add (local.get $address) (local.get $step)))
      (br $next)))
  (func (export "counted") (param $address i32) (param $count i32)
    (loop $next
      (i32.store (local.get $address) (i32.const -1))
      (local.set $address (i32.add (local.get $address) (i32.const 4)))
      (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))

  (func (export "call") (param i32) (call_indirect $table (type $plain) (local.get 0)))
  (func (export "call_constant") (param i32) (call_indirect $constant (type $plain) (local.get 0)))
  (func (export "tail_call") (param i32) (return_call_indirect $table (type $plain) (local.get 0)))
  (func (export "table_set") (param i32) (table.set $table (local.get 0) (ref.func $endless)))
  (func (export "table_fill") (param i32) (table.fill $table (i32.const 2) (ref.func $endless) (local.get 0)))
  (func (export "table_copy") (param i32) (table.copy $table $table (local.get 0) (i32.const 0) (i32.const 2)))
  (func (export "table_init") (param i32) (table.init $table $functions (local.get 0) (i32.const 0) (i32.const 2)))

  ;; The store after each call keeps the recursion from becoming a loop.
  (func $endless (call_indirect $table (type $plain) (i32.const 0)) (i32.store (i32.const 0) (i32.const 0)))
  (func (export "guest_frames") (local $frame i32)
    (loop $deeper
      (global.set $frames (local.tee $frame (i32.sub (global.get $frames) (i32.const 256))))
      (i32.store offset=16 (local.get $frame) (i32.const -1))
      (br $deeper)))
  ;; The test puts a thousand loads in place of the first marker, and as many sums in place of the second.
  (func $huge (export "huge_frames") (result i64)
    ;; LOADS
    (call $huge)
    ;; SUMS
  )
  (func (export "reenter") (param i32) (call $again (local.get 0)) (i32.store (i32.const 0) (i32.const 0)))

  (func (export "grow") (result i32) (memory.grow (i32.const 1)))
  (func (export "store_after_growth") (param i32)
    (i32.store (i32.const 65532) (i32.const 1))
    (call $again (i32.const 0))
    (i32.store (local.get 0) (i32.const 7))))
