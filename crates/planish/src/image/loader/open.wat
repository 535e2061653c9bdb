;; NAME_open. It refuses as `planish-image` does, and then for what this firmware lacks.

;; Whether the words up to `end` finish with the CRC-32 of the others. It takes a bit at a time, and no table.
(func $is_whole! (param $at i32) (param $end i32) (result i32)
  (local $crc i32) (local $bits i32)
  (local.set $crc (i32.const -1))
  (loop $words
    (local.set $crc (i32.xor (local.get $crc) (call $load! (local.get $at))))
    (local.set $bits (i32.const 32))
    (loop $bit
      (local.set $crc
        (i32.xor
          (i32.shr_u (local.get $crc) (i32.const 1))
          (i32.and (i32.const 0xedb88320) (i32.shr_s (i32.shl (local.get $crc) (i32.const 31)) (i32.const 31)))))
      (br_if $bit (local.tee $bits (i32.sub (local.get $bits) (i32.const 1)))))
    (br_if $words (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 4))) (local.get $end))))
  (i32.eq (local.get $crc) (i32.const 0xdebb20e3)))

;; Whether the parts lie inside the image, and its header names no place outside its code or its instance. The memory
;; must lie past the prefix, or a write to it could change the loader's words.
(func $is_sound! (param $header i32) (result i32)
  (local $at i32) (local $word i32) (local $last i32) (local $bits i32) (local $ram i32) (local $memory i32)
  (local.set $ram (call $get! (local.get $header) (global.get $AT_RAM)))
  (local.set $last (global.get $HEADER_BYTES))
  (local.set $at (global.get $AT_VENEERS))
  (block $unsound
    (loop $parts
      (local.set $word (call $get! (local.get $header) (local.get $at)))
      (br_if $unsound (i32.lt_u (local.get $word) (local.get $last)))
      (local.set $bits (i32.or (local.get $bits) (local.tee $last (local.get $word))))
      (br_if $parts (i32.le_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (global.get $AT_SIGNATURE))))
    (br_if $unsound (i32.ge_u (local.get $last) (call $get! (local.get $header) (global.get $AT_LENGTH))))
    (local.set $at (global.get $AT_INIT))
    (local.set $last (call $get! (local.get $header) (global.get $AT_VENEERS)))
    (loop $places
      (local.set $word (call $get! (local.get $header) (local.get $at)))
      (if (i32.gt_u (local.get $at) (global.get $AT_PEEK))
        (then
          (local.set $last (local.get $ram))
          (local.set $bits (i32.or (local.get $bits) (local.get $word)))))
      (br_if $unsound (i32.ge_u (local.get $word) (local.get $last)))
      (br_if $places
        (i32.le_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (global.get $AT_SUSPENSION_AT))))
    (br_if $unsound (i32.or (i32.and (local.get $bits) (i32.const 3)) (i32.and (local.get $ram) (i32.const 7))))
    (br_if $unsound
      (call $exceeds!
        (local.tee $memory (call $get! (local.get $header) (global.get $AT_MEMORY_AT)))
        (call $get! (local.get $header) (global.get $AT_MEMORY_CAPACITY))
        (local.get $ram)))
    (local.set $at (call $part! (local.get $header) (global.get $AT_EXPORTS)))
    (local.set $word
      (call $count (call $part! (local.get $header) (global.get $AT_IMPORTS)) (local.get $at) (i32.const 0)))
    (br_if $unsound (i32.lt_s (local.get $word) (i32.const 0)))
    (br_if $unsound
      (i32.gt_u (i32.add (local.get $word) (i32.shr_u (global.get $PREFIX_IMPORTS) (i32.const 2)))
        (i32.shr_u (local.get $memory) (i32.const 2))))
    (return
      (i32.ge_s
        (call $count (local.get $at) (call $part! (local.get $header) (global.get $AT_CERTIFICATE)) (i32.const 4))
        (i32.const 0))))
  (i32.const 0))

(func $open (param $image i32) (param $header i32) (param $given i32) (result i32)
  (local $length i32) (local $flags i32) (local $signed i32) (local $code i32)
  (call $set! (local.get $image) (global.get $IMAGE_HEADER) (i32.const 0))
  ;; An instance compares this before each call, so it never runs another image that its NAME_image has been given since.
  ;; It counts, since a sender could make any function of the bytes agree with another image's.
  (call $set! (local.get $image) (global.get $IMAGE_STAMP)
    (i32.add (i32.or (call $get! (local.get $image) (global.get $IMAGE_STAMP)) (i32.const 1)) (i32.const 2)))
  (call $set! (local.get $image) (global.get $IMAGE_UNMATCHED) (i32.const 0))
  (if (i32.and (local.get $header) (i32.const 3)) (then (return (global.get $MISALIGNED))))
  (if (i32.eqz (local.get $header)) (then (return (global.get $NOT_AN_IMAGE))))
  (if (i32.lt_u (local.get $given) (global.get $HEADER_BYTES)) (then (return (global.get $TRUNCATED))))
  (if (i32.ne (call $get! (local.get $header) (global.get $AT_MAGIC)) (global.get $MAGIC))
    (then (return (global.get $NOT_AN_IMAGE))))
  (local.set $length (call $get! (local.get $header) (global.get $AT_LENGTH)))
  (if (i32.gt_u (local.get $length) (local.get $given)) (then (return (global.get $TRUNCATED))))
  (block $sound
    (block $damaged
      (br_if $damaged (i32.le_u (local.get $length) (global.get $HEADER_BYTES)))
      (br_if $damaged (i32.and (local.get $length) (i32.const 3)))
      (br_if $damaged (i32.eqz (call $is_whole! (local.get $header) (i32.add (local.get $header) (local.get $length)))))
      (local.set $flags (call $get! (local.get $header) (global.get $AT_FLAGS)))
      (if (i32.or
            (i32.xor (call $load16! (i32.add (local.get $header) (global.get $AT_FORMAT))) (global.get $VERSION))
            (i32.and (local.get $flags) (global.get $UNKNOWN_FLAGS)))
        (then (return (global.get $NEWER_FORMAT))))
      (br_if $sound (call $is_sound! (local.get $header))))
    (return (global.get $DAMAGED)))

  (if (i32.or
        (i32.xor (call $load8! (i32.add (local.get $header) (global.get $AT_ISA))) (global.get $ISA))
        (i32.and (call $get! (local.get $header) (global.get $AT_FEATURES)) (global.get $LACKED_FEATURES)))
    (then (return (global.get $WRONG_CORE))))
  ;; The codes are in the order of the flags.
  (if (local.tee $flags (i32.and (i32.xor (local.get $flags) (global.get $FLAGS)) (global.get $INSISTED_FLAGS)))
    (then (return (i32.sub (i32.add (global.get $WRONG_FLOAT_ABI) (i32.const 31)) (i32.clz (local.get $flags))))))
  ;; Likewise for the word that the loader clears.
  (if (i32.and (global.get $FLAGS) (global.get $SUSPEND_FLAG))
    (then
      (if (i32.lt_u (call $get! (local.get $header) (global.get $AT_SUSPENSION_AT)) (global.get $PREFIX_IMPORTS))
        (then (return (global.get $DAMAGED))))))

  (local.set $signed (call $get! (local.get $header) (global.get $AT_SIGNATURE)))
  (local.set $length (i32.sub (local.get $length) (i32.const 4)))
  (if (i32.le_s
        (call $trusts! (local.get $header) (local.get $signed)
          (i32.add (local.get $header) (local.get $signed)) (i32.sub (local.get $length) (local.get $signed)))
        (i32.const 0))
    (then (return (global.get $UNTRUSTED))))

  (if (local.tee $code (call $bind (local.get $image) (local.get $header) (i32.const 0)))
    (then (return (local.get $code))))
  (if (local.tee $code (call $find_exports (local.get $image) (local.get $header))) (then (return (local.get $code))))
  (call $set! (local.get $image) (global.get $IMAGE_HEADER) (local.get $header))
  (i32.const 0))
