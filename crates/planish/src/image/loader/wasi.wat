;; Under --wasi, each hook that the firmware does not define is one of these.

(func $wasi_default (result i32) (global.get $NO_SUCH_CALL))

;; It is never called: an image that needs the hook is refused.
(func $wasi_absent (result i32) (i32.const 0))
