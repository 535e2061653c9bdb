;; Gives RAM to bytes. This may move every extent. Whether it succeeds depends only on what is resident, and never on
;; the gaps or on the cache.

(func $free! (result i32)
  (i32.sub (i32.sub (global.get $ram_bytes) (call $cache_bytes! (global.get $slots))) (global.get $used)))

;; Below a tail and three records, the size of RAM has eight significant bits.
(func $round_up_ram! (param $bytes i32) (result i32)
  (local $top i32) (local $low_bits i32)
  (local.set $top (i32.add (global.get $tail) (i32.const 48)))
  (local.set $bytes (i32.sub (local.get $bytes) (local.get $top)))
  (local.set $low_bits (i32.shr_u (i32.const 0xffffff) (i32.clz (local.get $bytes))))
  (i32.add
    (i32.and (i32.add (local.get $bytes) (local.get $low_bits)) (i32.xor (local.get $low_bits) (i32.const -1)))
    (local.get $top)))

;; Whether so many more bytes fit. If they do, they count toward the peak.
(func $afford (param $bytes i32) (result i32)
  (local $slots i32) (local $needed i32)
  (if (i32.gt_u (local.get $bytes) (call $free!))
    (then (return (i32.const 0))))
  ;; A smaller instance would have a smaller cache. This finds the least for which `Ram::within` gives enough.
  (local.set $slots (i32.const 32))
  (loop $doubles
    (local.set $slots (i32.shl (local.get $slots) (i32.const 1)))
    (local.set $needed (i32.add (i32.add (global.get $used) (local.get $bytes)) (call $cache_bytes! (local.get $slots))))
    (local.set $needed (call $round_up_ram! (local.get $needed)))
    (br_if $doubles (i32.gt_u (local.get $needed) (i32.shl (local.get $slots) (i32.const 7)))))
  (global.set $peak (call $max! (global.get $peak) (i32.add (local.get $needed) (global.get $state_bytes))))
  (i32.const 1))

;; The addresses between an extent and the next, and the free RAM between them.
(func $hole! (param $record i32) (result i32)
  (i32.sub (call $start! (call $next! (local.get $record))) (call $end! (local.get $record))))

(func $gap! (param $record i32) (result i32)
  (i32.add
    (call $hole! (local.get $record))
    (i32.sub (call $delta! (call $next! (local.get $record))) (call $delta! (local.get $record)))))

(func $move_extent (param $record i32) (param $delta i32)
  (local $start i32)
  (local.set $start (call $start! (local.get $record)))
  (memory.copy $ram $ram
    (i32.add (local.get $start) (local.get $delta))
    (i32.add (local.get $start) (call $delta! (local.get $record)))
    (i32.sub (call $end! (local.get $record)) (local.get $start)))
  (i32.store $map offset=8 (local.get $record) (local.get $delta))
  (call $enter_all (local.get $start) (call $end! (local.get $record)) (local.get $record)))

;; Garwick's algorithm. The gap above `$wanting` gets `$bytes`, and the highest gap room for a record. The rest is shared
;; out mostly by how much each gap has been used since the last time, so that repacking is rare.
(func $repack (param $wanting i32) (param $bytes i32)
  (local $record i32) (local $spare i32) (local $growth i32) (local $each i32) (local $rate i32)
  (local $share i32) (local $delta i32)
  (local.set $record (global.get $records))
  (local.set $growth (i32.const 1))
  (loop $sum
    (local.set $growth (i32.add (local.get $growth) (i32.load $map offset=12 (local.get $record))))
    (local.set $record (call $next! (local.get $record)))
    (br_if $sum (i32.lt_u (local.get $record) (call $last_record!))))
  (local.set $spare (i32.sub (call $free!) (i32.add (local.get $bytes) (i32.const 16))))
  ;; A record has 16 bytes, so this shares out a quarter evenly.
  (local.set $each
    (i32.div_u (local.get $spare) (i32.or (i32.shr_u (i32.sub (call $last_record!) (global.get $records)) (i32.const 2)) (i32.const 1))))
  (local.set $rate
    (i32.div_u
      (i32.sub (local.get $spare) (i32.shr_u (i32.add (local.get $spare) (i32.const 3)) (i32.const 2)))
      (i32.or (local.get $growth) (i32.const 1))))
  ;; Extents that go down move on the way up, and the others on the way back. Meanwhile the last word has the new delta.
  (local.set $record (global.get $records))
  (local.set $delta (call $delta! (local.get $record)))
  (loop $up
    (local.set $share (i32.add (local.get $each) (i32.mul (local.get $rate) (i32.load $map offset=12 (local.get $record)))))
    (local.set $share (i32.and (local.get $share) (i32.const -16)))
    (if (i32.eq (local.get $record) (local.get $wanting))
      (then (local.set $share (i32.add (local.get $share) (local.get $bytes)))))
    (i32.store $map offset=12 (local.get $record) (local.get $delta))
    (if (i32.lt_s (i32.sub (local.get $delta) (call $delta! (local.get $record))) (i32.const 0))
      (then (call $move_extent (local.get $record) (local.get $delta))))
    (local.set $delta (i32.sub (local.get $delta) (call $excess! (call $hole! (local.get $record)) (local.get $share))))
    (local.set $record (call $next! (local.get $record)))
    (br_if $up (i32.lt_u (local.get $record) (call $last_record!))))
  (loop $down
    (local.set $record (i32.sub (local.get $record) (i32.const 16)))
    (local.set $delta (i32.load $map offset=12 (local.get $record)))
    (i32.store $map offset=12 (local.get $record) (i32.const 0))
    (if (i32.ne (local.get $delta) (call $delta! (local.get $record)))
      (then (call $move_extent (local.get $record) (local.get $delta))))
    (br_if $down (i32.gt_u (local.get $record) (global.get $records)))))

;; Writes what the addresses from `$start` to `$end` held at first, which is what they hold while they are not resident.
(func $copy_initial (param $to i32) (param $start i32) (param $end i32)
  (local $from i32) (local $length i32)
  (loop $runs
    (call $find_initial (local.get $start))
    (local.set $length (i32.sub (call $min! (local.get $end)) (local.get $start)))
    (drop) (local.set $from)
    (if (local.get $from)
      (then (memory.copy $ram $flash (local.get $to) (local.get $from) (local.get $length)))
      (else (memory.fill $ram (local.get $to) (i32.const 0) (local.get $length))))
    (local.set $to (i32.add (local.get $to) (local.get $length)))
    (local.set $start (i32.add (local.get $start) (local.get $length)))
    (br_if $runs (i32.lt_u (local.get $start) (local.get $end)))))

;; Moves the records below `$end` by one place, and so makes a record or takes one away. `$step` is -16 or 16.
(func $shift_records (param $end i32) (param $step i32)
  (memory.copy $map $map
    (i32.add (global.get $records) (local.get $step))
    (global.get $records)
    (i32.sub (local.get $end) (global.get $records)))
  (global.set $records (i32.add (global.get $records) (local.get $step)))
  (global.set $used (i32.sub (global.get $used) (local.get $step)))
  (call $set_last_record!))

;; Makes a part of the hole above an extent resident. Those bytes and a record must be free.
(func $insert (param $record i32) (param $start i32) (param $end i32)
  (local $bytes i32) (local $below i32) (local $above i32) (local $highest i32) (local $slack i32) (local $delta i32)
  (local.set $bytes (i32.sub (local.get $end) (local.get $start)))
  (local.set $below (i32.sub (local.get $start) (call $end! (local.get $record))))
  (local.set $above (i32.sub (call $start! (call $next! (local.get $record))) (local.get $end)))
  (local.set $highest (i32.sub (call $last_record!) (i32.const 16)))
  ;; Growth is counted in units of 64 bytes.
  (i32.store $map offset=12 (local.get $record)
    (i32.add (i32.load $map offset=12 (local.get $record)) (i32.shr_u (local.get $bytes) (i32.const 6))))
  (local.set $slack
    (i32.add (local.get $bytes) (select (i32.const 16) (i32.const 0) (i32.eq (local.get $record) (local.get $highest)))))
  (if (i32.or
        (i32.lt_u (call $gap! (local.get $record)) (local.get $slack))
        (i32.lt_u (call $gap! (local.get $highest)) (i32.const 16)))
    (then (call $repack (local.get $record) (local.get $bytes))))
  (local.set $slack (i32.sub (call $gap! (local.get $record)) (local.get $slack)))
  ;; Most extents grow upward, so most of the slack stays above, as far as the addresses on each side allow.
  (local.set $delta
    (i32.sub
      (call $delta! (local.get $record))
      (call $excess!
        (local.get $below)
        (call $max!
          (i32.and (i32.shr_u (local.get $slack) (i32.const 3)) (i32.const -16))
          (call $excess! (local.get $slack) (local.get $above))))))
  (call $copy_initial (i32.add (local.get $start) (local.get $delta)) (local.get $start) (local.get $end))
  (global.set $used (i32.add (global.get $used) (local.get $bytes)))
  (call $close_windows!)
  (if (local.get $above)
    (then
      (if (local.get $below)
        (then
          (call $shift_records (call $next! (local.get $record)) (i32.const -16))
          (call $set_record! (local.get $record) (local.get $start) (local.get $end) (local.get $delta)))
        (else (i32.store $map offset=4 (local.get $record) (local.get $end))))
      (return)))
  (if (i32.eqz (local.get $below))
    (then
      (i32.store $map offset=16 (local.get $record) (call $start! (local.get $record)))
      (call $shift_records (local.get $record) (i32.const 16))
      (return)))
  (i32.store $map offset=16 (local.get $record) (local.get $start)))

;; Counts the bytes from `$start` to `$end` that are not resident. With `$inserts` it makes them so.
(func $missing (param $start i32) (param $end i32) (param $inserts i32) (result i32)
  (local $record i32) (local $stop i32) (local $sum i32)
  (loop $holes
    (local.set $record (call $find_extent (local.get $start)))
    (local.set $start (call $max! (local.get $start) (call $end! (local.get $record))))
    (if (i32.lt_u (local.get $start) (local.get $end))
      (then
        (local.set $stop (call $min! (local.get $end) (call $start! (call $next! (local.get $record)))))
        (local.set $sum (i32.add (local.get $sum) (i32.sub (local.get $stop) (local.get $start))))
        (if (local.get $inserts)
          (then (call $insert (local.get $record) (local.get $start) (local.get $stop))))
        (local.set $start (local.get $stop))
        (br_if $holes (i32.lt_u (local.get $start) (local.get $end))))))
  (local.get $sum))

;; The addresses of the granules that hold a range which is not empty, with their tail.
(func $granules! (param $address i32) (param $length i32) (result i32 i32)
  (i32.and (local.get $address) (i32.const -256))
  (i32.add
    (i32.and (i32.add (i32.add (local.get $address) (local.get $length)) (i32.const 255)) (i32.const -256))
    (global.get $tail)))

;; Makes the granules of a range resident, and gives its offset. If they do not fit it changes nothing, and gives 0.
(func $allocate (param $address i32) (param $length i32) (result i32)
  (local $start i32) (local $end i32) (local $bytes i32) (local $record i32)
  (call $granules! (local.get $address) (local.get $length))
  (local.set $end) (local.set $start)
  (local.set $record (call $find_extent (local.get $start)))
  (if (i32.lt_u (call $end! (local.get $record)) (local.get $end))
    (then
      (local.set $bytes (call $missing (local.get $start) (local.get $end) (i32.const 0)))
      (if (i32.eqz (call $afford (i32.add (local.get $bytes) (i32.const 16))))
        (then (return (i32.const 0))))
      (drop (call $missing (local.get $start) (local.get $end) (i32.const 1)))
      (local.set $record (call $find_extent (local.get $start)))))
  (call $enter (local.get $address) (local.get $record))
  (i32.add (local.get $address) (call $delta! (local.get $record))))
