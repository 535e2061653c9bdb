;; The host's access to memory 0. Whatever the code has stored or returns, no address leaves the memory's RAM.

;; The distance of a range from the lowest address that is in bounds. Below that, only an empty one is: any other is
;; put where its end wraps.
(func $cut! (param $header i32) (param $address i32) (param $length i32) (result i32)
  (local $start i32)
  (local.set $start (call $get! (local.get $header) (global.get $AT_MEMORY_START)))
  (if (i32.lt_u (local.get $address) (local.get $start))
    (then (return (i32.sub (i32.const 0) (local.get $length)))))
  (i32.sub (local.get $address) (local.get $start)))

;; The image's header if the range is in bounds, and otherwise 0.
(func $check_range (param $instance i32) (param $address i32) (param $length i32) (result i32)
  (local $header i32) (local $size i32)
  (block $refused
    (br_if $refused (i32.eqz (local.tee $header (call $header_of (local.get $instance) (global.get $PREFIX_STAMP)))))
    ;; A sparse memory is reached through the image's code.
    (if (call $get! (local.get $header) (global.get $AT_PLACE))
      (then (br_if $refused (i32.eqz (call $get! (local.get $instance) (global.get $PREFIX_CALLABLE))))))
    (if (local.tee $size (call $get! (local.get $header) (global.get $AT_MEMORY_SIZE_AT)))
      (then (local.set $size (call $get! (local.get $instance) (local.get $size))))
      (else (local.set $size (call $get! (local.get $header) (global.get $AT_MEMORY_SIZE)))))
    (br_if $refused
      (call $exceeds!
        (call $cut! (local.get $header) (local.get $address) (local.get $length)) (local.get $length) (local.get $size)))
    (return (local.get $header)))
  (i32.const 0))

(func $memory (param $instance i32) (param $address i32) (param $length i32) (result i32)
  (local $header i32) (local $offset i32)
  (block $refused
    (br_if $refused
      (i32.eqz (local.tee $header (call $check_range (local.get $instance) (local.get $address) (local.get $length)))))
    (if (call $get! (local.get $header) (global.get $AT_PLACE))
      (then
        (local.set $offset
          (call $call3! (call $part! (local.get $header) (global.get $AT_PLACE))
            (local.get $instance) (local.get $address) (local.get $length)))
        (br_if $refused (i32.eqz (local.get $offset))))
      (else
        (if (i32.ge_u (local.get $address) (call $get! (local.get $header) (global.get $AT_MEMORY_START)))
          (then
            (local.set $offset
              (i32.sub (local.get $address) (call $get! (local.get $header) (global.get $AT_MEMORY_START))))))))
    (br_if $refused
      (call $exceeds!
        (local.get $offset) (local.get $length) (call $get! (local.get $header) (global.get $AT_MEMORY_CAPACITY))))
    (return
      (i32.add (i32.add (local.get $instance) (local.get $offset))
        (call $get! (local.get $header) (global.get $AT_MEMORY_AT)))))
  (i32.const 0))

;; The ranges may overlap.
(func $move (param $to i32) (param $from i32) (param $length i32)
  (local $at i32) (local $step i32)
  (local.set $step (i32.const 1))
  (if (i32.gt_u (local.get $to) (local.get $from))
    (then
      (local.set $step (i32.const -1))
      (local.set $at (i32.sub (local.get $length) (i32.const 1)))))
  (loop $bytes
    (if (i32.lt_u (local.get $at) (local.get $length))
      (then
        (call $store8! (i32.add (local.get $to) (local.get $at)) (call $load8! (i32.add (local.get $from) (local.get $at))))
        (local.set $at (i32.add (local.get $at) (local.get $step)))
        (br $bytes)))))

(func $read (param $instance i32) (param $address i32) (param $to i32) (param $length i32) (result i32)
  (local $header i32) (local $from i32) (local $count i32)
  (block $refused
    (br_if $refused
      (i32.eqz (local.tee $header (call $check_range (local.get $instance) (local.get $address) (local.get $length)))))
    (loop $pieces
      (if (i32.eqz (local.get $length)) (then (return (i32.const 0))))
      (if (call $get! (local.get $header) (global.get $AT_PLACE))
        (then
          ;; Forged code may write less than it says.
          (call $clear (local.tee $from (call $scratch!)) (i32.const 0) (global.get $PEEK_BYTES))
          (local.set $count
            (call $call4! (call $part! (local.get $header) (global.get $AT_PEEK))
              (local.get $instance) (local.get $address) (local.get $length) (local.get $from)))
          (br_if $refused (i32.ge_u (i32.sub (local.get $count) (i32.const 1)) (global.get $PEEK_BYTES)))
          (br_if $refused (i32.gt_u (local.get $count) (local.get $length))))
        (else
          (local.set $from (call $memory (local.get $instance) (local.get $address) (local.tee $count (local.get $length))))
          (br_if $refused (i32.eqz (local.get $from)))))
      (call $move (local.get $to) (local.get $from) (local.get $count))
      (local.set $to (i32.add (local.get $to) (local.get $count)))
      (local.set $address (i32.add (local.get $address) (local.get $count)))
      (local.set $length (i32.sub (local.get $length) (local.get $count)))
      (br $pieces)))
  (global.get $MEMORY_OUT_OF_BOUNDS))

(func $write (param $instance i32) (param $address i32) (param $from i32) (param $length i32) (result i32)
  (local $to i32)
  (if (i32.eqz (call $check_range (local.get $instance) (local.get $address) (local.get $length)))
    (then (return (global.get $MEMORY_OUT_OF_BOUNDS))))
  (if (i32.eqz (local.tee $to (call $memory (local.get $instance) (local.get $address) (local.get $length))))
    (then (return (global.get $OUT_OF_MEMORY))))
  (call $move (local.get $to) (local.get $from) (local.get $length))
  (i32.const 0))
