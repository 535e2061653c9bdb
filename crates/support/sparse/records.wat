;; Finds where a byte lies.

(func $start! (param $record i32) (result i32)
  (i32.load $map (local.get $record)))

(func $end! (param $record i32) (result i32)
  (i32.load $map offset=4 (local.get $record)))

(func $delta! (param $record i32) (result i32)
  (i32.load $map offset=8 (local.get $record)))

(func $next! (param $record i32) (result i32)
  (i32.add (local.get $record) (i32.const 16)))

(func $last_record! (result i32)
  (i32.sub (global.get $ram_bytes) (i32.const 16)))

(func $set_record! (param $record i32) (param $start i32) (param $end i32) (param $delta i32)
  (i32.store $map offset=12 (local.get $record) (i32.const 0))
  (i32.store $map offset=8 (local.get $record) (local.get $delta))
  (i32.store $map offset=4 (local.get $record) (local.get $end))
  (i32.store $map (local.get $record) (local.get $start)))

;; The last record lies where the records start, so that the highest gap ends there.
(func $set_last_record!
  (call $set_record! (call $last_record!) (i32.const 0xe0000000) (i32.const 0xe0000000)
    (i32.sub (global.get $records) (i32.const 0xe0000000))))

(func $middle! (param $low i32) (param $high i32) (result i32)
  (i32.add (local.get $low) (i32.shl (i32.shr_u (i32.sub (local.get $high) (local.get $low)) (i32.const 5)) (i32.const 4))))

;; The record of the last extent that starts at the address or below it.
(func $find_extent (param $address i32) (result i32)
  (local $low i32) (local $high i32) (local $middle i32)
  (local.set $low (global.get $records))
  (local.set $high (call $last_record!))
  (loop $halves
    (local.set $middle (call $middle! (local.get $low) (local.get $high)))
    (if (i32.ne (local.get $middle) (local.get $low))
      (then
        (if (i32.le_u (call $start! (local.get $middle)) (local.get $address))
          (then (local.set $low (local.get $middle)))
          (else (local.set $high (local.get $middle))))
        (br $halves))))
  (local.get $low))

(func $find_piece! (param $address i32) (result i32)
  (local $low i32) (local $high i32) (local $middle i32)
  (local.set $low (i32.const 64))
  (local.set $high (i32.sub (global.get $pieces_end) (i32.const 16)))
  (loop $halves
    (local.set $middle (call $middle! (local.get $low) (local.get $high)))
    (if (i32.ne (local.get $middle) (local.get $low))
      (then
        (if (i32.le_u (i32.load $flash (local.get $middle)) (local.get $address))
          (then (local.set $low (local.get $middle)))
          (else (local.set $high (local.get $middle))))
        (br $halves))))
  (local.get $low))

;; What an address held at first: its offset in flash, or 0 for a zero. Also gives the addresses at which that run of
;; flash or of zeros starts and ends.
(func $find_initial (param $address i32) (result i32 i32 i32)
  (local $piece i32) (local $end i32)
  (local.set $piece (call $find_piece! (local.get $address)))
  (local.set $end (i32.load $flash offset=4 (local.get $piece)))
  (if (i32.lt_u (local.get $address) (local.get $end))
    (then
      (return
        (i32.add (local.get $address) (i32.load $flash offset=8 (local.get $piece)))
        (i32.load $flash (local.get $piece))
        (local.get $end))))
  (i32.const 0) (local.get $end) (i32.load $flash offset=16 (local.get $piece)))

;; For an address that is in bounds: whether it is resident; its offset in RAM or in flash, which is 0 for a zero; and
;; how many bytes from there on are alike and in bounds. It notes the answer in the cache or in a window.
(func $locate (param $address i32) (result i32 i32 i32)
  (local $record i32) (local $offset i32) (local $start i32) (local $end i32) (local $length i32)
  (local.set $record (call $find_extent (local.get $address)))
  (if (i32.lt_u (local.get $address) (call $end! (local.get $record)))
    (then
      (call $enter (local.get $address) (local.get $record))
      (local.set $end (call $min! (call $end! (local.get $record)) (global.get $size)))
      (if (i32.gt_u (call $look_up! (local.get $address)) (global.get $highest_hit))
        (then
          (local.set $start (i32.and (local.get $address) (i32.const -256)))
          (global.set $tail_start (local.get $start))
          (global.set $tail_length (call $excess! (i32.sub (local.get $end) (local.get $start)) (i32.const 3)))
          (global.set $tail_offset (i32.add (local.get $start) (call $delta! (local.get $record))))))
      (return
        (i32.const 1)
        (i32.add (local.get $address) (call $delta! (local.get $record)))
        (i32.sub (local.get $end) (local.get $address)))))
  (call $find_initial (local.get $address))
  (local.set $end) (local.set $start) (local.set $offset)
  (local.set $start (call $max! (local.get $start) (call $end! (local.get $record))))
  (local.set $end
    (call $min! (call $min! (local.get $end) (global.get $size)) (call $start! (call $next! (local.get $record)))))
  (local.set $length (call $excess! (i32.sub (local.get $end) (local.get $start)) (i32.const 3)))
  (if (local.get $offset)
    (then
      (global.set $flash_start (local.get $start))
      (global.set $flash_length (local.get $length))
      (global.set $flash_offset (i32.sub (local.get $offset) (i32.sub (local.get $address) (local.get $start)))))
    (else
      (global.set $zeros_start (local.get $start))
      (global.set $zeros_length (local.get $length))))
  (i32.const 0) (local.get $offset) (i32.sub (local.get $end) (local.get $address)))
