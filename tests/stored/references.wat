;; `references-3.o` is this module as `planish compile --target cortex-m4f` wrote it, with version 3 of the record. Its
;; code reads the records behind references itself.
(module
  (type $unary (func (param i32) (result i32)))
  (table $slots (export "slots") 4 funcref)
  (elem (i32.const 1) $twice)
  (func $twice (type $unary) (i32.shl (local.get 0) (i32.const 1)))
  (func (export "through") (param i32 i32) (result i32) (call_indirect (type $unary) (local.get 1) (local.get 0))))
