;; Loads and stores, of bytes that are in bounds.

;; Gives a word whose low `$bytes` are those at the address. Its other bytes may be anything.
(func $load_missed (param $address i32) (param $bytes i32) (result i32)
  (local $is_resident i32) (local $offset i32) (local $length i32) (local $word i32) (local $shift i32)
  (loop $runs
    (call $locate (local.get $address))
    (local.set $length) (local.set $offset) (local.set $is_resident)
    (if (local.get $is_resident)
      (then (local.set $offset (i32.load $ram (local.get $offset))))
      (else (local.set $offset (i32.load $flash (local.get $offset)))))
    (local.set $word
      (i32.or
        (i32.and (local.get $word) (i32.xor (i32.shl (i32.const -1) (local.get $shift)) (i32.const -1)))
        (i32.shl (local.get $offset) (local.get $shift))))
    (if (i32.lt_u (local.get $length) (local.get $bytes))
      (then
        (local.set $address (i32.add (local.get $address) (local.get $length)))
        (local.set $bytes (i32.sub (local.get $bytes) (local.get $length)))
        (local.set $shift (i32.add (local.get $shift) (i32.shl (local.get $length) (i32.const 3))))
        (br $runs))))
  (local.get $word))

(func $low_bytes! (param $word i32) (param $bytes i32) (result i32)
  (i32.and (local.get $word) (i32.shr_u (i32.const -1) (i32.sub (i32.const 32) (i32.shl (local.get $bytes) (i32.const 3))))))

(func $load_ram! (param $offset i32) (param $bytes i32) (result i32)
  (if (i32.eq (local.get $bytes) (i32.const 1)) (then (return (i32.load8_u $ram (local.get $offset)))))
  (if (i32.eq (local.get $bytes) (i32.const 2)) (then (return (i32.load16_u $ram (local.get $offset)))))
  (i32.load $ram (local.get $offset)))

(func $load_flash! (param $offset i32) (param $bytes i32) (result i32)
  (if (i32.eq (local.get $bytes) (i32.const 1)) (then (return (i32.load8_u $flash (local.get $offset)))))
  (if (i32.eq (local.get $bytes) (i32.const 2)) (then (return (i32.load16_u $flash (local.get $offset)))))
  (i32.load $flash (local.get $offset)))

(func $load! (param $address i32) (param $bytes i32) (result i32)
  (local $at i32)
  (local.set $at (call $look_up! (local.get $address)))
  (if (i32.le_u (local.get $at) (global.get $highest_hit))
    (then (return (call $load_ram! (local.get $at) (local.get $bytes)))))
  (local.set $at (i32.sub (local.get $address) (global.get $flash_start)))
  (if (i32.lt_u (local.get $at) (global.get $flash_length))
    (then (return (call $load_flash! (i32.add (local.get $at) (global.get $flash_offset)) (local.get $bytes)))))
  (local.set $at (i32.sub (local.get $address) (global.get $tail_start)))
  (if (i32.lt_u (local.get $at) (global.get $tail_length))
    (then (return (call $load_ram! (i32.add (local.get $at) (global.get $tail_offset)) (local.get $bytes)))))
  (if (i32.lt_u (i32.sub (local.get $address) (global.get $zeros_start)) (global.get $zeros_length))
    (then (return (i32.const 0))))
  (call $cold!)
  (call $low_bytes! (call $load_missed (local.get $address) (local.get $bytes)) (local.get $bytes)))

(func $load8 (export "load8") (param $address i32) (result i32)
  (call $load! (local.get $address) (i32.const 1)))

(func $load16 (export "load16") (param $address i32) (result i32)
  (call $load! (local.get $address) (i32.const 2)))

(func $load32 (export "load32") (param $address i32) (result i32)
  (call $load! (local.get $address) (i32.const 4)))

;; A store's address is a base plus a distance, and it ends within the tail of the base's granule. It is that granule
;; which gets RAM, so a store does the same whether or not compiled code has found its base in the cache. A store of
;; what is there already takes none. Each of these gives 0 if it found no RAM, and then has changed nothing.

;; Gives the offset of the store's address, or 0. A base may have wrapped round below address 0.
(func $allocate_for_store (param $base i32) (param $distance i32) (param $bytes i32) (result i32)
  (local $offset i32)
  (if (i32.lt_s (local.get $base) (i32.const 0))
    (then
      (local.set $base (i32.add (local.get $base) (local.get $distance)))
      (local.set $distance (i32.const 0))))
  (local.set $offset (call $allocate (local.get $base) (i32.const 1)))
  (if (local.get $offset) (then (return (i32.add (local.get $offset) (local.get $distance)))))
  ;; The bytes themselves may have RAM all the same.
  (local.set $offset (call $search_range (i32.add (local.get $base) (local.get $distance)) (local.get $bytes)))
  (select (local.get $offset) (i32.const 0) (i32.ge_s (local.get $offset) (i32.const 0))))

(func $holds! (param $address i32) (param $word i32) (result i32)
  (i32.eq (call $load32 (local.get $address)) (local.get $word)))

(func $store! (param $base i32) (param $distance i32) (param $value i32) (param $bytes i32) (result i32)
  (local $at i32) (local $old i32)
  (local.set $at (call $look_up! (local.get $base)))
  (if (i32.le_u (local.get $at) (global.get $highest_hit))
    (then (local.set $at (i32.add (local.get $at) (local.get $distance))))
    (else
      (call $cold!)
      (local.set $at (i32.add (local.get $base) (local.get $distance)))
      (if (i32.eq (local.get $bytes) (i32.const 1)) (then (local.set $old (call $load8 (local.get $at)))))
      (if (i32.eq (local.get $bytes) (i32.const 2)) (then (local.set $old (call $load16 (local.get $at)))))
      (if (i32.eq (local.get $bytes) (i32.const 4)) (then (local.set $old (call $load32 (local.get $at)))))
      (if (i32.eq (local.get $old) (call $low_bytes! (local.get $value) (local.get $bytes)))
        (then (return (i32.const 1))))
      (local.set $at (call $allocate_for_store (local.get $base) (local.get $distance) (local.get $bytes)))
      (if (i32.eqz (local.get $at)) (then (return (i32.const 0))))))
  (if (i32.eq (local.get $bytes) (i32.const 1)) (then (i32.store8 $ram (local.get $at) (local.get $value))))
  (if (i32.eq (local.get $bytes) (i32.const 2)) (then (i32.store16 $ram (local.get $at) (local.get $value))))
  (if (i32.eq (local.get $bytes) (i32.const 4)) (then (i32.store $ram (local.get $at) (local.get $value))))
  (i32.const 1))

(func $store8 (export "store8") (param $base i32) (param $distance i32) (param $value i32) (result i32)
  (call $store! (local.get $base) (local.get $distance) (local.get $value) (i32.const 1)))

(func $store16 (export "store16") (param $base i32) (param $distance i32) (param $value i32) (result i32)
  (call $store! (local.get $base) (local.get $distance) (local.get $value) (i32.const 2)))

(func $store32 (export "store32") (param $base i32) (param $distance i32) (param $value i32) (result i32)
  (call $store! (local.get $base) (local.get $distance) (local.get $value) (i32.const 4)))

(func $store64 (export "store64") (param $base i32) (param $distance i32) (param $low i32) (param $high i32) (result i32)
  (local $at i32)
  (local.set $at (call $look_up! (local.get $base)))
  (if (i32.le_u (local.get $at) (global.get $highest_hit))
    (then (local.set $at (i32.add (local.get $at) (local.get $distance))))
    (else
      (call $cold!)
      (local.set $at (i32.add (local.get $base) (local.get $distance)))
      (if (call $holds! (local.get $at) (local.get $low))
        (then
          (if (call $holds! (i32.add (local.get $at) (i32.const 4)) (local.get $high))
            (then (return (i32.const 1))))))
      (local.set $at (call $allocate_for_store (local.get $base) (local.get $distance) (i32.const 8)))
      (if (i32.eqz (local.get $at)) (then (return (i32.const 0))))))
  (i32.store $ram offset=4 (local.get $at) (local.get $high))
  (i32.store $ram (local.get $at) (local.get $low))
  (i32.const 1))

(func $store128 (export "store128")
  (param $address i32) (param $a i32) (param $b i32) (param $c i32) (param $d i32) (result i32)
  (local $at i32)
  (local.set $at (call $look_up! (local.get $address)))
  (if (i32.gt_u (local.get $at) (global.get $highest_hit))
    (then
      (call $cold!)
      (if (i32.and
            (i32.and
              (call $holds! (local.get $address) (local.get $a))
              (call $holds! (i32.add (local.get $address) (i32.const 4)) (local.get $b)))
            (i32.and
              (call $holds! (i32.add (local.get $address) (i32.const 8)) (local.get $c))
              (call $holds! (i32.add (local.get $address) (i32.const 12)) (local.get $d))))
        (then (return (i32.const 1))))
      (local.set $at (call $allocate_for_store (local.get $address) (i32.const 0) (i32.const 16)))
      (if (i32.eqz (local.get $at)) (then (return (i32.const 0))))))
  (i32.store $ram offset=12 (local.get $at) (local.get $d))
  (i32.store $ram offset=8 (local.get $at) (local.get $c))
  (i32.store $ram offset=4 (local.get $at) (local.get $b))
  (i32.store $ram (local.get $at) (local.get $a))
  (i32.const 1))
