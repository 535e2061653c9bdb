;; Never returns.
(module
  (func (export "run") (result i32) (loop (br 0)) unreachable))
