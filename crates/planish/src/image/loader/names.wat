;; The tables of imports and exports. `planish-image` describes their keys.

;; How many items a table has, or -1 if it is malformed. Each key is followed by `extra` bytes.
(func $count (param $at i32) (param $end i32) (param $extra i32) (result i32)
  (local $count i32) (local $size i32)
  (block $malformed
    (loop $items
      (if (i32.eq (local.get $at) (local.get $end)) (then (return (local.get $count))))
      (local.set $size (call $load16! (local.get $at)))
      (br_if $malformed (i32.eqz (local.get $size)))
      (br_if $malformed (i32.and (local.get $size) (i32.const 3)))
      (br_if $malformed
        (i32.gt_u (i32.add (local.get $size) (local.get $extra)) (i32.sub (local.get $end) (local.get $at))))
      (local.set $at (i32.add (local.get $at) (local.get $size)))
      (br_if $malformed (call $load8! (i32.sub (local.get $at) (i32.const 1))))
      (local.set $at (i32.add (local.get $at) (local.get $extra)))
      (local.set $count (i32.add (local.get $count) (i32.const 1)))
      (br $items)))
  (i32.const -1))

;; The address of the word after the same key in a table. If there is none it gives 1 for the same name, or else 0.
;; Each key ends in a NUL, and the comparison passes a NUL only in keys of one size.
(func $find (param $at i32) (param $end i32) (param $key i32) (result i32)
  (local $has_name i32) (local $size i32) (local $i i32) (local $byte i32)
  (loop $items
    (if (i32.ne (local.get $at) (local.get $end))
      (then
        (local.set $size (call $load16! (local.get $at)))
        (local.set $i (global.get $KEY_NAME))
        (block $differs
          (loop $bytes
            (local.set $byte (call $load8! (i32.add (local.get $at) (local.get $i))))
            (br_if $differs (i32.ne (local.get $byte) (call $load8! (i32.add (local.get $key) (local.get $i)))))
            (if (i32.eqz (local.get $byte))
              (then
                (local.set $has_name (i32.const 1))
                (br_if $differs (i32.ne (local.get $size) (call $load16! (local.get $key))))))
            (br_if $bytes (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $size))))
          (return (i32.add (local.get $at) (local.get $size))))
        (local.set $at (i32.add (i32.add (local.get $at) (local.get $size)) (i32.const 4)))
        (br $items))))
  (local.get $has_name))

;; Notes the name that did not match, and gives the code for what $find gave.
(func $unmatched! (param $image i32) (param $key i32) (param $found i32) (param $missing i32) (result i32)
  (call $set! (local.get $image) (global.get $IMAGE_UNMATCHED) (i32.add (local.get $key) (global.get $KEY_NAME)))
  (i32.add (local.get $missing) (i32.mul (local.get $found) (i32.sub (global.get $WRONG_TYPE) (local.get $missing)))))

;; Finds each import among what the firmware serves, and stores the addresses from `slot` on, unless that is 0.
(func $bind (param $image i32) (param $header i32) (param $slot i32) (result i32)
  (local $key i32) (local $found i32) (local $address i32)
  (local.set $key (call $part! (local.get $header) (global.get $AT_IMPORTS)))
  (loop $imports
    (if (i32.ne (local.get $key) (call $part! (local.get $header) (global.get $AT_EXPORTS)))
      (then
        (local.set $found
          (call $find (call $served!) (i32.add (call $served!) (global.get $SERVED_BYTES)) (local.get $key)))
        (block $served
          (if (i32.gt_u (local.get $found) (i32.const 1))
            (then
              (local.set $address (call $follow! (local.get $found)))
              (br_if $served (i32.eqz (global.get $SERVES_WASI)))
              (br_if $served
                (i32.ne (local.get $address) (call $follow! (i32.add (call $served!) (global.get $SERVED_BYTES)))))
              (local.set $found (i32.const 0))))
          (return
            (call $unmatched! (local.get $image) (local.get $key) (local.get $found) (global.get $MISSING_IMPORT))))
        (if (local.get $slot)
          (then
            (call $store! (local.get $slot) (local.get $address))
            (local.set $slot (i32.add (local.get $slot) (i32.const 4)))))
        (local.set $key (i32.add (local.get $key) (call $load16! (local.get $key))))
        (br $imports))))
  (i32.const 0))

;; Notes the address of each function that the firmware wants and the offset of each global, or 0 for one that is absent.
(func $find_exports (param $image i32) (param $header i32) (result i32)
  (local $key i32) (local $slot i32) (local $next i32) (local $kind i32) (local $value i32)
  (local.set $key (call $wanted!))
  (local.set $slot (i32.add (local.get $image) (global.get $IMAGE_EXPORTS)))
  (loop $exports
    (if (i32.ne (local.get $key) (i32.add (call $wanted!) (global.get $WANTED_BYTES)))
      (then
        (local.set $value
          (call $find
            (call $part! (local.get $header) (global.get $AT_EXPORTS))
            (call $part! (local.get $header) (global.get $AT_CERTIFICATE))
            (local.get $key)))
        (local.set $next (i32.add (local.get $key) (call $load16! (local.get $key))))
        (local.set $kind (call $load! (local.get $next)))
        (if (i32.gt_u (local.get $value) (i32.const 1))
          (then
            (local.set $value (call $load! (local.get $value)))
            (block $sound
              (block $damaged
                (if (i32.and (local.get $kind) (global.get $IS_GLOBAL))
                  (then
                    (br_if $damaged (i32.and (local.get $value) (i32.const 7)))
                    (br_if $sound
                      (i32.le_u (local.get $value)
                        (i32.sub (call $get! (local.get $header) (global.get $AT_RAM)) (global.get $GLOBAL_BYTES))))
                    (br $damaged)))
                (br_if $damaged (i32.ge_u (local.get $value) (call $get! (local.get $header) (global.get $AT_VENEERS))))
                (local.set $value (i32.add (local.get $value) (local.get $header)))
                (br $sound))
              (return (global.get $DAMAGED))))
          (else
            (if (i32.or (local.get $value) (i32.and (local.get $kind) (global.get $IS_REQUIRED)))
              (then
                (return
                  (call $unmatched! (local.get $image) (local.get $key) (local.get $value)
                    (global.get $MISSING_EXPORT)))))))
        (call $store! (local.get $slot) (local.get $value))
        (local.set $slot (i32.add (local.get $slot) (i32.const 4)))
        (local.set $key (i32.add (local.get $next) (i32.const 4)))
        (br $exports))))
  (i32.const 0))
