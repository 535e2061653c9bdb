(module
  (import "host" "table" (table 2 funcref))
  (import "host" "error" (tag $error (param i32)))
  (elem declare func $throw)
  (func $throw (export "throw") (param i32) (throw $error (local.get 0)))
  (func (export "offer") (param i32) (table.set (local.get 0) (ref.func $throw)))
  (func (export "guard") (param $slot i32) (param i32) (result i32)
    (try_table (catch $error 0) (call_indirect (param i32) (local.get 1) (local.get $slot)))
    (unreachable)))
