;; Copies `n` bytes between ranges that may overlap. No byte outside them is read or written.

;; These two load everything before they store, so overlap does no harm, and the loads run back to back.
(func $move_8! (param $to i32) (param $from i32)
  (local.get $to) (i32.load (local.get $from))
  (local.get $to) (i32.load offset=4 (local.get $from))
  (i32.store offset=4) (i32.store))

(func $move_16! (param $to i32) (param $from i32)
  (local.get $to) (i32.load (local.get $from))
  (local.get $to) (i32.load offset=4 (local.get $from))
  (local.get $to) (i32.load offset=8 (local.get $from))
  (local.get $to) (i32.load offset=12 (local.get $from))
  (i32.store offset=12) (i32.store offset=8) (i32.store offset=4) (i32.store))

(func $advance! (param $to i32) (param $from i32) (param $bytes i32) (result i32 i32)
  (i32.add (local.get $from) (local.get $bytes))
  (i32.add (local.get $to) (local.get $bytes)))

(func $copy (export "copy") (param $to i32) (param $from i32) (param $n i32)
  (local $at i32) (local $edge i32)
  ;; Up to 16 bytes: pieces from each end, which meet or overlap in the middle, all loaded before any is stored.
  (if (i32.le_u (local.get $n) (i32.const 16))
    (then
      (if (i32.gt_u (local.get $n) (i32.const 8))
        (then
          (local.set $n (i32.sub (local.get $n) (i32.const 8)))
          (local.set $at (i32.add (local.get $from) (local.get $n)))
          (local.set $edge (i32.add (local.get $to) (local.get $n)))
          (local.get $to) (i32.load (local.get $from))
          (local.get $to) (i32.load offset=4 (local.get $from))
          (local.get $edge) (i32.load (local.get $at))
          (local.get $edge) (i32.load offset=4 (local.get $at))
          (i32.store offset=4) (i32.store) (i32.store offset=4) (i32.store)
          (return)))
      (if (i32.ge_u (local.get $n) (i32.const 4))
        (then
          (local.set $n (i32.sub (local.get $n) (i32.const 4)))
          (local.get $to) (i32.load (local.get $from))
          (i32.add (local.get $to) (local.get $n)) (i32.load (i32.add (local.get $from) (local.get $n)))
          (i32.store) (i32.store)
          (return)))
      (if (local.get $n)
        (then
          (local.set $at (i32.shr_u (local.get $n) (i32.const 1)))
          (local.set $n (i32.sub (local.get $n) (i32.const 1)))
          (local.get $to) (i32.load8_u (local.get $from))
          (i32.add (local.get $to) (local.get $at)) (i32.load8_u (i32.add (local.get $from) (local.get $at)))
          (i32.add (local.get $to) (local.get $n)) (i32.load8_u (i32.add (local.get $from) (local.get $n)))
          (i32.store8) (i32.store8) (i32.store8)))
      (return)))
  (if (i32.lt_u (i32.sub (local.get $to) (local.get $from)) (local.get $n))
    (then (call $copy_backward! (local.get $to) (local.get $from) (local.get $n)) (return)))

  ;; A final word covers the 1 to 4 bytes that the other moves leave, so from here `n` is one less than the bytes that
  ;; remain. That word is loaded now, before an overlapping store can change it.
  (local.set $n (i32.sub (local.get $n) (i32.const 1)))
  (local.set $edge (i32.load (i32.sub (i32.add (local.get $from) (local.get $n)) (i32.const 3))))
  (if (i32.ge_u (local.get $n) (i32.const 32))
    (then
      ;; An unaligned store takes extra bus cycles, so a long copy first aligns `to`.
      (if (i32.ge_u (local.get $n) (i32.const 128))
        (then
          (local.set $at (i32.and (i32.sub (i32.const 0) (local.get $to)) (i32.const 3)))
          (if (i32.and (local.get $at) (i32.const 1))
            (then (i32.store8 (local.get $to) (i32.load8_u (local.get $from)))))
          (call $advance! (local.get $to) (local.get $from) (local.get $at)) (local.set $to) (local.set $from)
          (local.set $n (i32.sub (local.get $n) (local.get $at)))
          (if (i32.ge_u (local.get $at) (i32.const 2))
            (then
              (i32.store16
                (i32.sub (local.get $to) (i32.const 2)) (i32.load16_u (i32.sub (local.get $from) (i32.const 2))))))))
      (loop $blocks
        (call $move_16! (local.get $to) (local.get $from))
        (call $move_16! (i32.add (local.get $to) (i32.const 16)) (i32.add (local.get $from) (i32.const 16)))
        (call $advance! (local.get $to) (local.get $from) (i32.const 32)) (local.set $to) (local.set $from)
        (br_if $blocks (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 32))) (i32.const 32))))))
  (if (i32.ge_u (local.get $n) (i32.const 16))
    (then
      (call $move_16! (local.get $to) (local.get $from))
      (call $advance! (local.get $to) (local.get $from) (i32.const 16)) (local.set $to) (local.set $from)
      (local.set $n (i32.sub (local.get $n) (i32.const 16)))))
  (if (i32.ge_u (local.get $n) (i32.const 8))
    (then
      (call $move_8! (local.get $to) (local.get $from))
      (call $advance! (local.get $to) (local.get $from) (i32.const 8)) (local.set $to) (local.set $from)
      (local.set $n (i32.sub (local.get $n) (i32.const 8)))))
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then (i32.store (local.get $to) (i32.load (local.get $from)))))
  (i32.store (i32.sub (i32.add (local.get $to) (local.get $n)) (i32.const 3)) (local.get $edge)))

;; For more than 16 bytes. A final store of the first word covers the bytes that whole words leave.
(func $copy_backward! (param $to i32) (param $from i32) (param $n i32)
  (local $first i32)
  (local.set $first (i32.load (local.get $from)))
  (loop $blocks
    (local.set $n (i32.sub (local.get $n) (i32.const 16)))
    (call $move_16! (i32.add (local.get $to) (local.get $n)) (i32.add (local.get $from) (local.get $n)))
    (br_if $blocks (i32.ge_u (local.get $n) (i32.const 16))))
  (loop $words
    (if (i32.gt_u (local.get $n) (i32.const 4))
      (then
        (local.set $n (i32.sub (local.get $n) (i32.const 4)))
        (i32.store (i32.add (local.get $to) (local.get $n)) (i32.load (i32.add (local.get $from) (local.get $n))))
        (br $words))))
  (i32.store (local.get $to) (local.get $first)))

(func $copy_tiny (export "copy_tiny") (param $to i32) (param $from i32) (param $n i32)
  (if (i32.lt_u (i32.sub (local.get $to) (local.get $from)) (local.get $n))
    (then
      (loop $words
        (if (i32.ge_u (local.get $n) (i32.const 4))
          (then
            (local.set $n (i32.sub (local.get $n) (i32.const 4)))
            (i32.store (i32.add (local.get $to) (local.get $n)) (i32.load (i32.add (local.get $from) (local.get $n))))
            (br $words))))
      (loop $bytes
        (if (local.get $n)
          (then
            (local.set $n (i32.sub (local.get $n) (i32.const 1)))
            (i32.store8
              (i32.add (local.get $to) (local.get $n)) (i32.load8_u (i32.add (local.get $from) (local.get $n))))
            (br $bytes))))
      (return)))
  (if (i32.ge_u (local.get $n) (i32.const 4))
    (then
      (loop $words
        (i32.store (local.get $to) (i32.load (local.get $from)))
        (call $advance! (local.get $to) (local.get $from) (i32.const 4)) (local.set $to) (local.set $from)
        (br_if $words (i32.ge_u (local.tee $n (i32.sub (local.get $n) (i32.const 4))) (i32.const 4))))))
  (if (local.get $n)
    (then
      (loop $bytes
        (i32.store8 (local.get $to) (i32.load8_u (local.get $from)))
        (call $advance! (local.get $to) (local.get $from) (i32.const 1)) (local.set $to) (local.set $from)
        (br_if $bytes (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))))
