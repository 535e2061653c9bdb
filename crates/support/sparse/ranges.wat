;; Ranges of bytes. All but `$resident` and `$view` take only ranges that are in bounds.

;; The offset of a range if the cache shows that all of it is resident and in bounds, and otherwise -1.
(func $look_up_range! (param $address i32) (param $length i32) (result i32)
  (local $at i32)
  (local.set $at (call $look_up! (local.get $address)))
  (if (i32.le_u (local.get $at) (global.get $highest_hit))
    (then
      (if (i32.le_u (local.get $length) (call $reach! (local.get $address)))
        (then (return (local.get $at))))))
  (call $cold!)
  (i32.const -1))

(func $search_range (param $address i32) (param $length i32) (result i32)
  (local $record i32) (local $end i32)
  (if (i32.lt_u (local.get $address) (global.get $size))
    (then
      (local.set $record (call $find_extent (local.get $address)))
      (local.set $end (call $min! (call $end! (local.get $record)) (global.get $size)))
      (if (i32.lt_u (local.get $address) (local.get $end))
        (then
          (if (i32.le_u (local.get $length) (i32.sub (local.get $end) (local.get $address)))
            (then
              (call $enter (local.get $address) (local.get $record))
              (return (i32.add (local.get $address) (call $delta! (local.get $record))))))))))
  (i32.const -1))

;; The offset of a range if all of it is resident and in bounds, and otherwise -1. The cache makes no difference.
(func $resident (export "resident") (param $address i32) (param $length i32) (result i32)
  (local $at i32)
  (local.set $at (call $look_up_range! (local.get $address) (local.get $length)))
  (if (i32.ge_s (local.get $at) (i32.const 0)) (then (return (local.get $at))))
  (call $cold!)
  (call $search_range (local.get $address) (local.get $length)))

;; Gives a range RAM unless it has it, and gives its offset. If it does not fit, this changes nothing and gives 0.
(func $place (export "place") (param $address i32) (param $length i32) (result i32)
  (local $at i32)
  (if (i32.eqz (local.get $length)) (then (return (call $cache_bytes! (global.get $slots)))))
  (local.set $at (call $resident (local.get $address) (local.get $length)))
  (if (i32.ge_s (local.get $at) (i32.const 0)) (then (return (local.get $at))))
  (call $cold!)
  (call $allocate (local.get $address) (local.get $length)))

;; A native pointer from which the bytes at an address can be read, and how many of them, which are all in bounds. That
;; is at least one if the address is in bounds, and `$wanted` or more if so many lie together in RAM or in flash.
(func $view (export "view") (param $address i32) (param $wanted i32) (result i32 i32)
  (local $at i32) (local $length i32) (local $is_resident i32)
  (local.set $at (call $look_up! (local.get $address)))
  (if (i32.le_u (local.get $at) (global.get $highest_hit))
    (then
      (local.set $length (call $reach! (local.get $address)))
      (if (i32.le_u (local.get $wanted) (local.get $length))
        (then (return (call $ram_pointer! (local.get $at) (local.get $length))))))
    (else
      (local.set $at (i32.sub (local.get $address) (global.get $flash_start)))
      (if (i32.lt_u (local.get $at) (global.get $flash_length))
        (then
          (return
            (call $flash_pointer!
              (i32.add (local.get $at) (global.get $flash_offset))
              (i32.add (i32.sub (global.get $flash_length) (local.get $at)) (i32.const 3))))))))
  (call $cold!)
  (if (i32.ge_u (local.get $address) (global.get $size))
    (then (return (call $flash_pointer! (i32.const 0) (i32.const 0)))))
  (call $locate (local.get $address))
  (local.set $length) (local.set $at) (local.set $is_resident)
  (if (local.get $is_resident)
    (then (return (call $ram_pointer! (local.get $at) (local.get $length)))))
  (if (i32.eqz (local.get $at))
    (then (local.set $length (call $min! (local.get $length) (i32.const 64)))))
  (call $flash_pointer! (local.get $at) (local.get $length)))

;; Copies to RAM from a range that does not overlap it, or that starts no lower.
(func $gather (param $to i32) (param $from i32) (param $left i32)
  (local $is_resident i32) (local $offset i32) (local $length i32)
  (loop $runs
    (if (local.get $left)
      (then
        (call $locate (local.get $from))
        (local.set $length (call $min! (local.get $left))) (local.set $offset) (local.set $is_resident)
        (if (local.get $is_resident)
          (then (memory.copy $ram $ram (local.get $to) (local.get $offset) (local.get $length)))
          (else
            (if (local.get $offset)
              (then (memory.copy $ram $flash (local.get $to) (local.get $offset) (local.get $length)))
              (else (memory.fill $ram (local.get $to) (i32.const 0) (local.get $length))))))
        (local.set $to (i32.add (local.get $to) (local.get $length)))
        (local.set $from (i32.add (local.get $from) (local.get $length)))
        (local.set $left (i32.sub (local.get $left) (local.get $length)))
        (br $runs)))))

;; This and `$fill` give 0 if they found no RAM, and then have changed nothing.
(func $copy (export "copy") (param $to i32) (param $from i32) (param $length i32) (result i32)
  (local $target i32) (local $source i32) (local $below i32)
  (local.set $target (call $look_up_range! (local.get $to) (local.get $length)))
  (if (i32.lt_s (local.get $target) (i32.const 0))
    (then
      (call $cold!)
      (local.set $target (call $place (local.get $to) (local.get $length)))
      (if (i32.eqz (local.get $target)) (then (return (i32.const 0))))))
  (local.set $source (call $look_up_range! (local.get $from) (local.get $length)))
  (if (i32.ge_s (local.get $source) (i32.const 0))
    (then
      (memory.copy $ram $ram (local.get $target) (local.get $source) (local.get $length))
      (return (i32.const 1))))
  (local.set $source (i32.sub (local.get $from) (global.get $flash_start)))
  (if (i32.lt_u (local.get $source) (global.get $flash_length))
    (then
      (if (i32.le_u (local.get $length) (i32.sub (global.get $flash_length) (local.get $source)))
        (then
          (memory.copy $ram $flash
            (local.get $target) (i32.add (local.get $source) (global.get $flash_offset)) (local.get $length))
          (return (i32.const 1))))))
  ;; A source that starts below the target and overlaps it ends in the target's extent. That part goes first.
  (if (i32.lt_u (i32.sub (local.get $to) (local.get $from)) (local.get $length))
    (then
      (local.set $below (call $excess! (call $start! (call $find_extent (local.get $to))) (local.get $from)))
      (memory.copy $ram $ram
        (i32.add (local.get $target) (local.get $below))
        (i32.sub (i32.add (local.get $target) (local.get $below)) (i32.sub (local.get $to) (local.get $from)))
        (i32.sub (local.get $length) (local.get $below)))
      (local.set $length (local.get $below))))
  (call $gather (local.get $target) (local.get $from) (local.get $length))
  (i32.const 1))

;; How many of the bytes at an offset in flash are zeros, up to the first that is not.
(func $leading_zeros! (param $offset i32) (param $length i32) (result i32)
  (local $count i32)
  (loop $bytes
    (if (i32.eqz (i32.load8_u $flash (i32.add (local.get $offset) (local.get $count))))
      (then
        (local.set $count (i32.add (local.get $count) (i32.const 1)))
        (br_if $bytes (i32.lt_u (local.get $count) (local.get $length))))))
  (local.get $count))

;; Only what is read from flash needs RAM in order to become zero. With `$writes` this zeroes the range, and without it
;; counts the bytes that that would take, or a few more.
(func $zero (param $address i32) (param $left i32) (param $writes i32) (result i32)
  (local $is_resident i32) (local $offset i32) (local $length i32) (local $bytes i32) (local $zeros i32)
  (loop $runs
    (if (local.get $left)
      (then
        (call $locate (local.get $address))
        (local.set $length (call $min! (local.get $left))) (local.set $offset) (local.set $is_resident)
        (if (select (i32.const 0) (local.get $offset) (local.get $is_resident))
          (then
            (if (local.tee $zeros (call $leading_zeros! (local.get $offset) (local.get $length)))
              (then (local.set $length (local.get $zeros)) (local.set $offset (i32.const 0))))))
        (if (local.get $offset)
          (then
            (if (local.get $writes)
              (then
                (memory.fill $ram (call $place (local.get $address) (local.get $length)) (i32.const 0) (local.get $length))))
            (if (i32.eqz (i32.or (local.get $writes) (local.get $is_resident)))
              (then
                (call $missing (call $granules! (local.get $address) (local.get $length)) (i32.const 0))
                (local.set $bytes (i32.add (i32.add (i32.const 16)) (local.get $bytes)))))))
        (local.set $address (i32.add (local.get $address) (local.get $length)))
        (local.set $left (i32.sub (local.get $left) (local.get $length)))
        (br $runs))))
  (local.get $bytes))

(func $fill (export "fill") (param $to i32) (param $byte i32) (param $length i32) (result i32)
  (local $target i32)
  (local.set $target (call $look_up_range! (local.get $to) (local.get $length)))
  (if (i32.lt_s (local.get $target) (i32.const 0))
    (then
      (call $cold!)
      (if (i32.eqz (i32.and (local.get $byte) (i32.const 255)))
        (then
          (if (i32.eqz (call $afford (call $zero (local.get $to) (local.get $length) (i32.const 0))))
            (then (return (i32.const 0))))
          (drop (call $zero (local.get $to) (local.get $length) (i32.const 1)))
          (return (i32.const 1))))
      (local.set $target (call $place (local.get $to) (local.get $length)))
      (if (i32.eqz (local.get $target)) (then (return (i32.const 0))))))
  (memory.fill $ram (local.get $target) (local.get $byte) (local.get $length))
  (i32.const 1))
