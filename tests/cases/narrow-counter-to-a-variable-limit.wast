;; Counters of 8 and 16 bits run to a limit that may be the end of their type, and index memory on the way.
(module
  (memory 1 1)
  (data (i32.const 4) "abcdefgh")
  (func (export "down") (param $n i32) (result i32) (local $i i32) (local $sum i32)
    (local.set $i (i32.const 100))
    (block (loop
      (br_if 1 (i32.eq (local.get $i) (i32.and (local.get $n) (i32.const 3))))
      (local.set $sum (i32.add (local.get $sum) (i32.load (i32.shl (local.get $i) (i32.const 2)))))
      (local.set $i (i32.and (i32.add (local.get $i) (i32.const -1)) (i32.const 65535)))
      (br 0)))
    (local.get $sum))
  (func (export "up") (param $n i32) (result i32) (local $i i32) (local $sum i32)
    (local.set $i (i32.const 0))
    (block (loop
      (br_if 1 (i32.eq (local.get $i) (i32.and (local.get $n) (i32.const 127))))
      (local.set $sum (i32.add (local.get $sum) (i32.load (i32.shl (local.get $i) (i32.const 2)))))
      (local.set $i (i32.extend8_s (i32.add (local.get $i) (i32.const 1))))
      (br 0)))
    (local.get $sum)))
(assert_return (invoke "down" (i32.const 3)) (i32.const 0))
(assert_return (invoke "down" (i32.const 0)) (i32.const 3435841734))
(assert_return (invoke "up" (i32.const 3)) (i32.const 3435841734))
(assert_return (invoke "up" (i32.const 127)) (i32.const 3435841734))
