;; An image for plugin.wat. The tests drop or change some of its lines.
(module
  (import "env" "swap" (func $swap (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32))) ;; new
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32))) ;; new
  (memory 1 1)
  (global $level (export "level") (mut i32) (i32.const 3))
  (global (export "version") i64 (i64.const 2)) ;; new
  (data (i32.const 8) "\10\00\00\00\05\00\00\00hello")
  (func (export "peek") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "mix") (param i32 i64 f32 f64 v128 externref) (result f64 i64 v128 externref)
    (f64.add (f64.promote_f32 (local.get 2)) (local.get 3))
    (i64.add (local.get 1) (i64.extend_i32_s (i32.mul (local.get 0) (global.get $level))))
    (v128.not (local.get 4))
    (local.get 5))
  (func (export "swap") (param i32) (result i32) (call $swap (local.get 0) (i32.const 5)))
  (func (export "count") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
  (func (export "say") (drop (call $write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 0))) (call $exit (i32.const 9))) ;; new
)
