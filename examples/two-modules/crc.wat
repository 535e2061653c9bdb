;; A guest with 256 bytes of memory, all of which are for its input: the CRC-32 of zip and Ethernet.
(module
  (memory 256 256 (pagesize 1))

  (func (export "sum") (param $length i32) (result i32)
    (local $crc i32) (local $bit i32)
    (local.set $crc (i32.const -1))
    (block $done
      (loop $next
        (br_if $done (i32.eq (i32.shr_u (local.get $bit) (i32.const 3)) (local.get $length)))
        (if (i32.eqz (i32.and (local.get $bit) (i32.const 7)))
          (then (local.set $crc (i32.xor (local.get $crc) (i32.load8_u (i32.shr_u (local.get $bit) (i32.const 3)))))))
        (local.set $crc
          (i32.xor (i32.shr_u (local.get $crc) (i32.const 1))
                   (select (i32.const 0xEDB88320) (i32.const 0) (i32.and (local.get $crc) (i32.const 1)))))
        (local.set $bit (i32.add (local.get $bit) (i32.const 1)))
        (br $next)))
    (i32.xor (local.get $crc) (i32.const -1))))
