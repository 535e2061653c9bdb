;; Sets `n` bytes to the low byte of a word. No other byte is read or written.

(func $spread! (param $byte i32) (result i32)
  (i32.mul (i32.and (local.get $byte) (i32.const 0xff)) (i32.const 0x01010101)))

(func $set_16! (param $to i32) (param $word i32)
  (i32.store (local.get $to) (local.get $word))
  (i32.store offset=4 (local.get $to) (local.get $word))
  (i32.store offset=8 (local.get $to) (local.get $word))
  (i32.store offset=12 (local.get $to) (local.get $word)))

;; Storing a byte twice is cheaper than a branch. Each nested `if` sets all but a fixed-size tail, which the enclosing
;; code sets.
(func $fill (export "fill") (param $to i32) (param $byte i32) (param $n i32)
  (local $word i32) (local $end i32) (local $tail i32)
  (local.set $end (i32.add (local.get $to) (local.get $n)))
  (if (i32.lt_u (local.get $n) (i32.const 4))
    (then
      (if (local.get $n)
        (then
          (i32.store8 (local.get $to) (local.get $byte))
          (i32.store8 (i32.add (local.get $to) (i32.shr_u (local.get $n) (i32.const 1))) (local.get $byte))
          (i32.store8 (i32.sub (local.get $end) (i32.const 1)) (local.get $byte))))
      (return)))
  (local.set $word (call $spread! (local.get $byte)))
  (if (i32.gt_u (local.get $n) (i32.const 8))
    (then
      (if (i32.gt_u (local.get $n) (i32.const 16))
        (then
          (if (i32.gt_u (local.get $n) (i32.const 32))
            (then
              ;; An unaligned store takes extra bus cycles, so the loop starts at the next aligned word. It counts the
              ;; bytes before the tail, since the isolation check compares offsets and not addresses.
              (i32.store (local.get $to) (local.get $word))
              (local.set $to (i32.sub (i32.add (local.get $to) (i32.const 4)) (i32.and (local.get $to) (i32.const 3))))
              (local.set $tail (i32.sub (local.get $end) (i32.const 32)))
              (local.set $n (i32.sub (local.get $tail) (local.get $to)))
              (if (i32.gt_s (local.get $n) (i32.const 0))
                (then
                  (loop $blocks
                    (call $set_16! (local.get $to) (local.get $word))
                    (call $set_16! (i32.add (local.get $to) (i32.const 16)) (local.get $word))
                    (local.set $to (i32.add (local.get $to) (i32.const 32)))
                    (br_if $blocks (i32.gt_s (local.tee $n (i32.sub (local.get $n) (i32.const 32))) (i32.const 0))))))
              (local.set $to (local.get $tail))))
          (call $set_16! (local.get $to) (local.get $word))
          (local.set $to (i32.sub (local.get $end) (i32.const 16)))))
      (i32.store offset=4 (local.get $to) (local.get $word))
      (i32.store (i32.sub (local.get $end) (i32.const 8)) (local.get $word))))
  (i32.store (local.get $to) (local.get $word))
  (i32.store (i32.sub (local.get $end) (i32.const 4)) (local.get $word)))

;; From the end down: whole words, and then the bytes that are left.
(func $fill_tiny (export "fill_tiny") (param $to i32) (param $byte i32) (param $n i32)
  (local $word i32)
  (local.set $word (call $spread! (local.get $byte)))
  (loop $words
    (if (i32.ge_u (local.get $n) (i32.const 4))
      (then
        (local.set $n (i32.sub (local.get $n) (i32.const 4)))
        (i32.store (i32.add (local.get $to) (local.get $n)) (local.get $word))
        (br $words))))
  (loop $bytes
    (if (local.get $n)
      (then
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (i32.store8 (i32.add (local.get $to) (local.get $n)) (local.get $word))
        (br $bytes)))))
