;; A guest that greets through the host, and averages samples that the host puts in its memory.
(module
  (import "env" "log" (func $log (param $address i32) (param $length i32)))
  (memory 1)
  (data (i32.const 0) "hello from WebAssembly")

  (func (export "greet")
    (call $log (i32.const 0) (i32.const 22)))

  ;; The mean of `count` signed 16-bit samples. It traps if there are none, or if they leave memory.
  (func (export "mean") (param $address i32) (param $count i32) (result i32)
    (local $sum i32) (local $left i32)
    (local.set $left (local.get $count))
    (block $done
      (loop $next
        (br_if $done (i32.eqz (local.get $left)))
        (local.set $sum (i32.add (local.get $sum) (i32.load16_s (local.get $address))))
        (local.set $address (i32.add (local.get $address) (i32.const 2)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $next)))
    (i32.div_s (local.get $sum) (local.get $count))))
