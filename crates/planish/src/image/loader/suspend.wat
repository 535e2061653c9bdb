;; Under --suspend. The code may be forged, so it is the loader that sees to it that a call can be resumed only while the
;; host knows it to be suspended, and so keeps the room for its results.
;;
;; $PREFIX_CALLS counts 2 for each call that is running, and 1 until initialization has ended.

;; The address of the word that is not 0 while a call is suspended, or 0 if the instance cannot be called.
(func $suspension (param $instance i32) (result i32)
  (local $at i32)
  (if (local.tee $at (call $header_of (local.get $instance) (global.get $PREFIX_CALLABLE)))
    (then (local.set $at (i32.add (local.get $instance) (call $get! (local.get $at) (global.get $AT_SUSPENSION_AT))))))
  (local.get $at))

;; Counts a call of an export, whose number starts at 1, or with 0 a resumption, unless it gives a code.
(func $enter (param $instance i32) (param $number i32) (result i32)
  (local $word i32)
  (if (i32.eqz (local.tee $word (call $suspension (local.get $instance))))
    (then (return (global.get $NOT_INITIALIZED))))
  (local.set $word (call $load! (local.get $word)))
  (if (i32.eqz (local.get $number))
    (then
      (block $suspended
        ;; Forged code may set the word and go on to call an import.
        (if (local.get $word)
          (then
            (br_if $suspended (i32.lt_u (call $get! (local.get $instance) (global.get $PREFIX_CALLS)) (i32.const 2)))))
        (return (global.get $NOT_SUSPENDED))))
    (else
      (if (local.get $word) (then (return (global.get $BUSY))))
      (if (i32.eqz
            (call $get!
              (i32.add (call $get! (local.get $instance) (global.get $PREFIX_IMAGE))
                (i32.shl (local.get $number) (i32.const 2)))
              (i32.sub (global.get $IMAGE_EXPORTS) (i32.const 4))))
        (then (return (global.get $MISSING_EXPORT))))))
  (call $set! (local.get $instance) (global.get $PREFIX_CALLS)
    (i32.add (call $get! (local.get $instance) (global.get $PREFIX_CALLS)) (i32.const 2)))
  (i32.const 0))

;; Passes on the code that a call has ended with. Only the outermost call can stay suspended.
(func $leave (param $instance i32) (param $code i32) (result i32)
  (local $word i32) (local $calls i32)
  (block $done
    (br_if $done (i32.eqz (local.tee $word (call $suspension (local.get $instance)))))
    (local.set $calls (call $get! (local.get $instance) (global.get $PREFIX_CALLS)))
    (if (i32.ge_u (local.get $calls) (i32.const 2))
      (then (local.set $calls (i32.sub (local.get $calls) (i32.const 2)))))
    (call $set! (local.get $instance) (global.get $PREFIX_CALLS) (local.get $calls))
    (block $over
      (br_if $over (i32.ge_u (local.get $calls) (i32.const 2)))
      (if (i32.ne (local.get $code) (global.get $SUSPENDED))
        (then (br_if $over (i32.ne (local.get $code) (global.get $OUT_OF_FUEL)))))
      (br_if $done (call $load! (local.get $word))))
    (call $store! (local.get $word) (i32.const 0))
    (br_if $done (i32.ne (local.get $calls) (i32.const 1)))
    (call $set! (local.get $instance) (global.get $PREFIX_CALLS) (i32.const 0))
    (br_if $done (i32.eqz (local.get $code)))
    (call $set! (local.get $instance) (global.get $PREFIX_CALLABLE) (i32.const 0)))
  (local.get $code))

(func $initialize! (param $instance i32) (result i32)
  (call $set! (local.get $instance) (global.get $PREFIX_CALLS) (i32.const 3))
  (call $leave (local.get $instance)
    (call $run (local.get $instance) (global.get $AT_INIT))))

(func $resume (param $instance i32) (result i32)
  (local $code i32)
  (if (local.tee $code (call $enter (local.get $instance) (i32.const 0))) (then (return (local.get $code))))
  (call $leave (local.get $instance)
    (call $run (local.get $instance) (global.get $AT_RESUME))))

(func $cancel (param $instance i32)
  (if (i32.eqz (call $enter (local.get $instance) (i32.const 0)))
    (then (drop (call $leave (local.get $instance) (global.get $STOPPED))))))

(func $is_suspended (param $instance i32) (result i32)
  (local $word i32)
  (if (local.tee $word (call $suspension (local.get $instance)))
    (then (local.set $word (call $load! (local.get $word)))))
  (local.get $word))
