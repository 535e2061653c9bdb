;; Spends its time waiting.
(module
  (import "env" "log" (func $log (param i32 i32)))
  (import "env" "sleep" (func $sleep (param i32)))
  (memory 1024 1024 (pagesize 1))
  (data (i32.const 0) "onoff")
  (func (export "run") (result i32) (local $blinks i32)
    (loop
      (call $log (i32.const 0) (i32.const 2))
      (call $sleep (i32.const 10))
      (call $log (i32.const 2) (i32.const 3))
      (call $sleep (i32.const 10))
      (br_if 0 (i32.lt_u (local.tee $blinks (i32.add (local.get $blinks) (i32.const 1))) (i32.const 2))))
    (local.get $blinks)))
