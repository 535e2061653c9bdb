;; Writes five bytes, and exits with 7 more than the count of its arguments.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $arguments (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $variables (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory 1)
  (data (i32.const 1024) "\08\04\00\00\05\00\00\00hello")
  (func (export "_start")
    (drop (call $write (i32.const 1) (i32.const 1024) (i32.const 1) (i32.const 0)))
    (drop (call $arguments (i32.const 0) (i32.const 4)))
    (drop (call $variables (i32.const 8) (i32.const 12)))
    (call $exit (i32.add (i32.add (i32.load (i32.const 0)) (i32.load (i32.const 8))) (i32.const 7)))))
