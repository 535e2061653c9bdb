(module
  (import "host" "visit" (func $visit (param f32) (result f32)))
  (import "host" "look" (func $look))
  (memory 1)
  (func $scaled (param i32) (result f32) (f32.mul (f32.reinterpret_i32 (local.get 0)) (f32.const 0.3)))
  (func (export "scale") (param i32) (result i32) (i32.reinterpret_f32 (call $scaled (local.get 0))))
  ;; Computes an import's argument, and again after the import.
  (func (export "relay") (param i32) (result i32)
    (i32.reinterpret_f32 (call $scaled (i32.reinterpret_f32 (call $visit (call $scaled (local.get 0)))))))

  ;; Keeps every register busy across an import, and across a trap if it is given 0.
  (func (export "busy") (param $x i32) (result i32)
    (i32.load offset=1024 (local.get $x)) (f32.load offset=1028 (local.get $x))
    (i32.load offset=1032 (local.get $x)) (f32.load offset=1036 (local.get $x))
    (i32.load offset=1040 (local.get $x)) (f32.load offset=1044 (local.get $x))
    (i32.load offset=1048 (local.get $x)) (f32.load offset=1052 (local.get $x))
    (i32.load offset=1056 (local.get $x)) (f32.load offset=1060 (local.get $x))
    (i32.load offset=1064 (local.get $x)) (f32.load offset=1068 (local.get $x))
    (i32.load offset=1072 (local.get $x)) (f32.load offset=1076 (local.get $x))
    (i32.load offset=1080 (local.get $x)) (f32.load offset=1084 (local.get $x))
    (i32.load offset=1088 (local.get $x)) (f32.load offset=1092 (local.get $x))
    (i32.load offset=1096 (local.get $x)) (f32.load offset=1100 (local.get $x))
    (i32.load offset=1104 (local.get $x)) (f32.load offset=1108 (local.get $x))
    (i32.load offset=1112 (local.get $x)) (f32.load offset=1116 (local.get $x))
    (call $look)
    (i32.div_u (i32.const 1) (local.get $x))
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add
    f32.convert_i32_u f32.add i32.trunc_sat_f32_u i32.add)

  ;; With no parts the loop does not run, and nothing is divided.
  (func (export "split") (param $total i32) (param $parts i32) (result i32) (local $i i32)
    (block $done (loop $again
      (br_if $done (i32.ge_u (local.get $i) (local.get $parts)))
      (i32.store8 (local.get $i) (i32.div_u (local.get $total) (local.get $parts)))
      (i64.store offset=64 (local.get $i) (i64.rem_u (i64.load (i32.const 512)) (i64.extend_i32_u (local.get $parts))))
      (i64.store offset=128 (local.get $i) (i64.div_s (i64.extend_i32_s (local.get $total)) (i64.extend_i32_s (local.get $parts))))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br $again)))
    (local.get $i)))
