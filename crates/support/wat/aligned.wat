;; Copying and filling with no misaligned access: bytes up to a word's edge, then words, and then the bytes that are left.

(func $low_bits! (param $address i32) (result i32)
  (i32.and (local.get $address) (i32.const 3)))

(func $move_byte! (param $to i32) (param $from i32) (param $at i32)
  (i32.store8 (i32.add (local.get $to) (local.get $at)) (i32.load8_u (i32.add (local.get $from) (local.get $at)))))

(func $move_word! (param $to i32) (param $from i32) (param $at i32)
  (call $store_word! (i32.add (local.get $to) (local.get $at)) (call $load_word! (i32.add (local.get $from) (local.get $at)))))

;; From the end down, for a `to` that lies within the source.
(func $copy_aligned_backward! (param $to i32) (param $from i32) (param $n i32)
  (loop $bytes
    (if (i32.ge_u (local.get $n) (i32.const 4))
      (then
        (if (i32.eqz (call $low_bits! (i32.or (i32.add (local.get $to) (local.get $n)) (i32.add (local.get $from) (local.get $n)))))
          (then
            (loop $words
              (local.set $n (i32.sub (local.get $n) (i32.const 4)))
              (call $move_word! (local.get $to) (local.get $from) (local.get $n))
              (br_if $words (i32.ge_u (local.get $n) (i32.const 4))))))))
    (if (local.get $n)
      (then
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (call $move_byte! (local.get $to) (local.get $from) (local.get $n))
        (br $bytes)))))

(func $copy_words! (param $to i32) (param $from i32) (param $n i32) (result i32 i32 i32)
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then
      (loop $words
        (call $move_word! (local.get $to) (local.get $from) (i32.const 0))
        (call $advance! (local.get $to) (local.get $from) (i32.const 4)) (local.set $to) (local.set $from)
        (br_if $words (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 4))) (i32.const 4))))))
  (local.get $to) (local.get $from) (local.get $n))

(func $copy_bytes! (param $to i32) (param $from i32) (param $n i32)
  (if (local.get $n)
    (then
      (loop $bytes
        (call $move_byte! (local.get $to) (local.get $from) (i32.const 0))
        (call $advance! (local.get $to) (local.get $from) (i32.const 1)) (local.set $to) (local.set $from)
        (br_if $bytes (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))))

(func $copy_aligned (export "copy_aligned") (param $to i32) (param $from i32) (param $n i32)
  (local $head i32)
  (if (i32.lt_u (i32.sub (local.get $to) (local.get $from)) (local.get $n))
    (then (call $copy_aligned_backward! (local.get $to) (local.get $from) (local.get $n)) (return)))
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then
      (if (call $low_bits! (i32.xor (local.get $to) (local.get $from)))
        (then
          (loop $fours
            (call $move_byte! (local.get $to) (local.get $from) (i32.const 0))
            (call $move_byte! (local.get $to) (local.get $from) (i32.const 1))
            (call $move_byte! (local.get $to) (local.get $from) (i32.const 2))
            (call $move_byte! (local.get $to) (local.get $from) (i32.const 3))
            (call $advance! (local.get $to) (local.get $from) (i32.const 4)) (local.set $to) (local.set $from)
            (br_if $fours (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 4))) (i32.const 4)))))
        (else
          (if (call $low_bits! (local.get $to))
            (then
              ;; The ranges are at least a word apart or the same, so a byte may be moved twice.
              (call $move_byte! (local.get $to) (local.get $from) (i32.const 0))
              (call $move_byte! (local.get $to) (local.get $from) (i32.const 1))
              (call $move_byte! (local.get $to) (local.get $from) (i32.const 2))
              (local.set $head (call $low_bits! (i32.sub (i32.const 0) (local.get $to))))
              (call $advance! (local.get $to) (local.get $from) (local.get $head)) (local.set $to) (local.set $from)
              (local.set $n (i32.sub (local.get $n) (local.get $head)))))
          (if (i32.ge_u (local.get $n) (i32.const 32))
            (then
              (loop $blocks
                (call $move_word! (local.get $to) (local.get $from) (i32.const 0))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 4))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 8))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 12))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 16))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 20))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 24))
                (call $move_word! (local.get $to) (local.get $from) (i32.const 28))
                (call $advance! (local.get $to) (local.get $from) (i32.const 32)) (local.set $to) (local.set $from)
                (br_if $blocks (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 32))) (i32.const 32))))))
          (call $copy_words! (local.get $to) (local.get $from) (local.get $n))
          (local.set $n) (local.set $from) (local.set $to)))))
  (call $copy_bytes! (local.get $to) (local.get $from) (local.get $n)))

(func $copy_aligned_tiny (export "copy_aligned_tiny") (param $to i32) (param $from i32) (param $n i32)
  (if (i32.lt_u (i32.sub (local.get $to) (local.get $from)) (local.get $n))
    (then
      (loop $bytes
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (call $move_byte! (local.get $to) (local.get $from) (local.get $n))
        (br_if $bytes (local.get $n)))
      (return)))
  (if (i32.eqz (call $low_bits! (i32.or (local.get $to) (local.get $from))))
    (then
      (call $copy_words! (local.get $to) (local.get $from) (local.get $n))
      (local.set $n) (local.set $from) (local.set $to)))
  (call $copy_bytes! (local.get $to) (local.get $from) (local.get $n)))

(func $fill_words! (param $to i32) (param $word i32) (param $n i32) (result i32 i32)
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then
      (loop $words
        (call $store_word! (local.get $to) (local.get $word))
        (local.set $to (i32.add (local.get $to) (i32.const 4)))
        (br_if $words (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 4))) (i32.const 4))))))
  (local.get $to) (local.get $n))

(func $fill_bytes! (param $to i32) (param $byte i32) (param $n i32)
  (if (local.get $n)
    (then
      (loop $bytes
        (i32.store8 (local.get $to) (local.get $byte))
        (local.set $to (i32.add (local.get $to) (i32.const 1)))
        (br_if $bytes (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))))

(func $set_words! (param $to i32) (param $word i32)
  (call $store_word! (local.get $to) (local.get $word))
  (call $store_word! (i32.add (local.get $to) (i32.const 4)) (local.get $word))
  (call $store_word! (i32.add (local.get $to) (i32.const 8)) (local.get $word))
  (call $store_word! (i32.add (local.get $to) (i32.const 12)) (local.get $word)))

(func $fill_aligned (export "fill_aligned") (param $to i32) (param $byte i32) (param $n i32)
  (local $head i32)
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then
      (if (call $low_bits! (local.get $to))
        (then
          (i32.store8 (local.get $to) (local.get $byte))
          (i32.store8 offset=1 (local.get $to) (local.get $byte))
          (i32.store8 offset=2 (local.get $to) (local.get $byte))
          (local.set $head (call $low_bits! (i32.sub (i32.const 0) (local.get $to))))
          (local.set $to (i32.add (local.get $to) (local.get $head)))
          (local.set $n (i32.sub (local.get $n) (local.get $head)))))
      (local.set $byte (call $spread! (local.get $byte)))
      (if (i32.ge_u (local.get $n) (i32.const 32))
        (then
          (loop $blocks
            (call $set_words! (local.get $to) (local.get $byte))
            (call $set_words! (i32.add (local.get $to) (i32.const 16)) (local.get $byte))
            (local.set $to (i32.add (local.get $to) (i32.const 32)))
            (br_if $blocks (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 32))) (i32.const 32))))))
      (call $fill_words! (local.get $to) (local.get $byte) (local.get $n)) (local.set $n) (local.set $to)))
  (call $fill_bytes! (local.get $to) (local.get $byte) (local.get $n)))

(func $fill_aligned_tiny (export "fill_aligned_tiny") (param $to i32) (param $byte i32) (param $n i32)
  (if (i32.eqz (call $low_bits! (local.get $to)))
    (then
      (call $fill_words! (local.get $to) (call $spread! (local.get $byte)) (local.get $n)) (local.set $n) (local.set $to)))
  (call $fill_bytes! (local.get $to) (local.get $byte) (local.get $n)))
