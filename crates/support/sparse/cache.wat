;; The cache of translations, which compiled code reads too.
;;
;; A granule's slot holds its delta only if it and a tail after it are resident and in bounds. The slots together
;; cover more addresses than RAM has bytes. So the delta of another granule with the same slot takes an address
;; outside RAM, and one comparison serves as the test of the tag, the bounds check and the proof of isolation.

(func $cache_bytes! (param $slots i32) (result i32)
  (i32.mul (local.get $slots) (i32.const 5)))

(func $slot! (param $address i32) (result i32)
  (i32.and (i32.shr_u (local.get $address) (i32.const 8)) (i32.sub (global.get $slots) (i32.const 1))))

;; The offset of an address, if that is no higher than `$highest_hit`.
(func $look_up! (param $address i32) (result i32)
  (i32.add (local.get $address) (i32.load $map (i32.shl (call $slot! (local.get $address)) (i32.const 2)))))

;; After a hit: so many bytes from the address on, at least, are resident and in bounds.
(func $reach! (param $address i32) (result i32)
  (i32.sub
    (i32.shl (i32.load8_u $map (call $reach_of! (call $slot! (local.get $address)))) (i32.const 8))
    (i32.sub (i32.and (local.get $address) (i32.const 255)) (global.get $tail))))

;; Where a slot's byte lies. It counts granules from this one to the end of the extent, which may since have grown.
(func $reach_of! (param $slot i32) (result i32)
  (i32.add (local.get $slot) (i32.shl (global.get $slots) (i32.const 2))))

;; Enters the granule of a resident address, if it may be.
(func $enter (param $address i32) (param $record i32)
  (local $granules i32) (local $slot i32)
  (local.set $granules
    (i32.shr_u
      (call $excess!
        (call $min! (call $end! (local.get $record)) (global.get $size))
        (i32.add (i32.and (local.get $address) (i32.const -256)) (global.get $tail)))
      (i32.const 8)))
  (if (local.get $granules)
    (then
      (local.set $slot (call $slot! (local.get $address)))
      (i32.store $map (i32.shl (local.get $slot) (i32.const 2)) (call $delta! (local.get $record)))
      (i32.store8 $map (call $reach_of! (local.get $slot)) (call $min! (local.get $granules) (i32.const 255))))))

;; An empty slot takes each of its addresses to the last granule that the slots cover, or further, which is no hit.
(func $clear_cache!
  (local $at i32)
  (loop $slots
    (i32.store $map (local.get $at) (i32.sub (i32.const -256) (i32.shl (local.get $at) (i32.const 6))))
    (local.set $at (i32.add (local.get $at) (i32.const 4)))
    (br_if $slots (i32.lt_u (local.get $at) (i32.shl (global.get $slots) (i32.const 2))))))

;; Enters each granule of an extent from an address up to `$end`. So no slot keeps the old delta of one that has moved.
(func $enter_all (param $address i32) (param $end i32) (param $record i32)
  (loop $granules
    (call $enter (local.get $address) (local.get $record))
    (local.set $address (i32.add (local.get $address) (i32.const 256)))
    (br_if $granules (i32.lt_u (local.get $address) (local.get $end)))))

(func $close_windows!
  (global.set $tail_length (i32.const 0))
  (global.set $flash_length (i32.const 0))
  (global.set $zeros_length (i32.const 0)))
