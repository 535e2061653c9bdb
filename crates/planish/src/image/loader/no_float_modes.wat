;; For any other core.

;; Calls the entry that a word of the header gives.
(func $run (param $instance i32) (param $word i32) (result i32)
  (call $call1! (call $part! (call $header! (local.get $instance)) (local.get $word)) (local.get $instance)))
