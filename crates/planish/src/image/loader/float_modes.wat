;; For a core whose FPU has modes. The standard's are all zeros. An image cannot change them, so the host is sure to get its
;; own back, and one that has no need of them leaves the FPU alone.

;; Gives the modes that it has cleared.
(func $clear_modes (param $header i32) (result i32)
  (local $register i32) (local $modes i32)
  (if (local.tee $modes (i32.and (call $get! (local.get $header) (global.get $AT_FLAGS)) (global.get $FLOAT_MODES_FLAG)))
    (then
      (local.set $modes (i32.and (local.tee $register (call $get_modes!)) (global.get $FLOAT_MODES)))
      (call $set_modes! (i32.xor (local.get $register) (local.get $modes)))))
  (local.get $modes))

(func $restore_modes (param $modes i32)
  (if (local.get $modes) (then (call $set_modes! (i32.or (call $get_modes!) (local.get $modes))))))

;; Calls the entry that a word of the header gives.
(func $run (param $instance i32) (param $word i32) (result i32)
  (local $header i32) (local $modes i32)
  (local.set $word (call $part! (local.tee $header (call $header! (local.get $instance))) (local.get $word)))
  (local.set $modes (call $clear_modes (local.get $header)))
  (call $call1! (local.get $word) (local.get $instance))
  (call $restore_modes (local.get $modes)))
