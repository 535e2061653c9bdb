;; What the firmware serves, and what it calls. `planish host` makes plugin.h and the loader from this.
(module
  ;; Prints a label, given by its address and length, and a value.
  (import "env" "log" (func (param i32 i32 i32)))
  ;; Which of the device's plugins this is. The signature covers both numbers, as it does all the code.
  (func (export "id") (result i32) unreachable)
  (func (export "version") (result i32) unreachable)
  ;; Takes one sample of the sensor.
  (func (export "step") (param i32)))
