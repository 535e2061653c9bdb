;; The loader. These files are the fields of one module, in the subset that `planish-support` translates.
;;
;; - `mod.rs` defines the globals, which are constants: the format's numbers, and what this firmware insists on.
;; - A function whose name ends in `!` is expanded where it is called. Any other has a section of its own, so a linker can
;;   drop it, and the C convention. The firmware sees those that the header declares.
;; - An address is a native pointer. All that leaves the module is imported here, so a test can watch each access.

;; Each access is aligned to its width.
(import "loader" "load" (func $load! (param i32) (result i32)))
(import "loader" "load16" (func $load16! (param i32) (result i32)))
(import "loader" "load8" (func $load8! (param i32) (result i32)))
(import "loader" "store" (func $store! (param i32 i32)))
(import "loader" "store8" (func $store8! (param i32 i32)))

;; Calls the C function at an address, with one, three or four arguments.
(import "loader" "call1" (func $call1! (param i32 i32) (result i32)))
(import "loader" "call3" (func $call3! (param i32 i32 i32 i32) (result i32)))
(import "loader" "call4" (func $call4! (param i32 i32 i32 i32 i32) (result i32)))

;; The FPU's register of modes.
(import "loader" "get_modes" (func $get_modes! (result i32)))
(import "loader" "set_modes" (func $set_modes! (param i32)))

;; The firmware's NAME_trusts.
(import "loader" "trusts" (func $trusts! (param i32 i32 i32 i32) (result i32)))

;; The addresses of the two tables of `tables.rs`, and of $PEEK_BYTES in the function's frame.
(import "loader" "served" (func $served! (result i32)))
(import "loader" "wanted" (func $wanted! (result i32)))
(import "loader" "scratch" (func $scratch! (result i32)))

(func $get! (param $base i32) (param $offset i32) (result i32)
  (call $load! (i32.add (local.get $base) (local.get $offset))))

(func $set! (param $base i32) (param $offset i32) (param $value i32)
  (call $store! (i32.add (local.get $base) (local.get $offset)) (local.get $value)))

;; The address whose distance from an image's start a word of its header gives.
(func $part! (param $header i32) (param $word i32) (result i32)
  (i32.add (local.get $header) (call $get! (local.get $header) (local.get $word))))

;; The address whose distance from a word that word holds.
(func $follow! (param $word i32) (result i32)
  (i32.add (local.get $word) (call $load! (local.get $word))))

;; Whether so many bytes from an offset pass a size.
(func $exceeds! (param $offset i32) (param $length i32) (param $size i32) (result i32)
  (i32.or
    (i32.gt_u (local.get $offset) (local.get $size))
    (i32.gt_u (local.get $length) (i32.sub (local.get $size) (local.get $offset)))))
