;; The runtime of a sparse memory: what it is given, and what it keeps. `../wat/primitives.wat` has the conventions, but
;; here an address is the guest's, or an offset in one of the three memories below, where every access is checked.
;;
;; RAM holds the cache, then the extents with gaps between them, and at its top their records.
;;
;; - An extent is a run of whole granules of 256 bytes, and a tail. Its bytes are *resident*.
;; - Extents lie in the order of their addresses, and no gap is wider than the addresses that it stands for. So two
;;   extents that grow together meet in RAM too, and resident bytes that are neighbours for the guest are neighbours here.
;; - Any other byte reads from a piece in flash, or as zero.
;; - A record has four words: a start, an end, the delta from an address to its offset, and for an extent how much of the
;;   gap above it has been used since the last repacking. Each list has an empty record at 0, and one above all addresses.

(import "sparse" "ram" (memory $ram 0 (pagesize 1)))
;; The same bytes, where they are aligned and are not the guest's: the cache and the records.
(import "sparse" "map" (memory $map 0 (pagesize 1)))
;; 64 zeros, the records of the pieces, their bytes, and 4 more.
(import "sparse" "flash" (memory $flash 0 (pagesize 1)))

;; The cache has a word for each slot, and then a byte. The number of slots is a power of two.
(import "sparse" "slots" (global $slots i32))
(import "sparse" "ram_bytes" (global $ram_bytes i32))
;; The highest offset that counts as a hit in the cache.
(import "sparse" "highest_hit" (global $highest_hit i32))
;; What the instance takes besides the RAM above.
(import "sparse" "state_bytes" (global $state_bytes i32))
(import "sparse" "tail" (global $tail i32))
(import "sparse" "pieces_end" (global $pieces_end i32))
;; The memory's present size, which is under 2 GiB and never falls.
(import "sparse" "size" (global $size (mut i32)))

;; The least bytes in which an instance could have had the same extents. The host reads it, so it comes first.
(global $peak (export "peak") (mut i32) (i32.const 0))
;; The lowest record of an extent.
(global $records (mut i32) (i32.const 0))
;; The bytes of all extents and their records.
(global $used (mut i32) (i32.const 0))
;; Three windows on bytes that are in bounds and that the cache cannot hold: the last that were read from flash, as
;; zeros, and from a tail. Each leaves out its last three bytes, so that a word can be read at any address in it.
(global $flash_start (mut i32) (i32.const 0))
(global $flash_length (mut i32) (i32.const 0))
(global $flash_offset (mut i32) (i32.const 0))
(global $zeros_start (mut i32) (i32.const 0))
(global $zeros_length (mut i32) (i32.const 0))
(global $tail_start (mut i32) (i32.const 0))
(global $tail_length (mut i32) (i32.const 0))
(global $tail_offset (mut i32) (i32.const 0))

(func $cold!)

;; Each of these two gives a native pointer to so many bytes, and their number. The bodies serve only the tests.
(func $ram_pointer! (param $offset i32) (param $length i32) (result i32 i32)
  (local.get $offset) (local.get $length))

(func $flash_pointer! (param $offset i32) (param $length i32) (result i32 i32)
  (i32.or (local.get $offset) (i32.const 0x80000000)) (local.get $length))

(func $min! (param $a i32) (param $b i32) (result i32)
  (select (local.get $a) (local.get $b) (i32.lt_u (local.get $a) (local.get $b))))

(func $max! (param $a i32) (param $b i32) (result i32)
  (select (local.get $b) (local.get $a) (i32.lt_u (local.get $a) (local.get $b))))

;; The difference, or 0 if that would be negative.
(func $excess! (param $a i32) (param $b i32) (result i32)
  (i32.sub (local.get $a) (call $min! (local.get $a) (local.get $b))))

(func $init (export "init")
  (global.set $records (i32.sub (global.get $ram_bytes) (i32.const 32)))
  (call $set_record! (global.get $records) (i32.const 0) (i32.const 0) (call $cache_bytes! (global.get $slots)))
  (call $set_last_record!)
  (global.set $used (i32.const 32))
  (global.set $peak (i32.const 0))
  ;; The compiler refuses a size that has no room for one extent.
  (drop (call $afford (i32.add (global.get $tail) (i32.const 272))))
  (call $close_windows!)
  (call $clear_cache!))
