;; An element that was read before a table.copy is read again after it.
(module
  (table $t 4 externref)
  (func (export "copy") (param $old externref) (param $new externref) (param $count i32) (result externref externref)
    (table.set $t (i32.const 0) (local.get $old))
    (table.set $t (i32.const 2) (local.get $new))
    (table.get $t (i32.const 0))
    (table.copy $t $t (i32.const 0) (i32.const 2) (local.get $count))
    (table.get $t (i32.const 0))))
(assert_return (invoke "copy" (ref.extern 1) (ref.extern 2) (i32.const 2)) (ref.extern 1) (ref.extern 2))
(assert_return (invoke "copy" (ref.extern 1) (ref.extern 2) (i32.const 0)) (ref.extern 1) (ref.extern 1))
