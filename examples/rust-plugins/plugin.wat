;; What the firmware serves to every plugin, and what it calls.
(module
  (import "env" "log" (func (param $text i32) (param $length i32)))
  (import "env" "sleep" (func (param $ticks i32)))
  (func (export "run") (result i32) unreachable))
