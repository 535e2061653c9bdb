;; Counts the primes below a limit with a sieve, and never waits.
(module
  (memory 1024 1024 (pagesize 1))
  (global $limit (export "limit") (mut i32) (i32.const 1000))
  (func (export "run") (result i32) (local $number i32) (local $multiple i32) (local $count i32)
    (local.set $number (i32.const 2))
    (loop $numbers
      (if (i32.eqz (i32.load8_u (local.get $number)))
        (then
          (local.set $count (i32.add (local.get $count) (i32.const 1)))
          (local.set $multiple (local.get $number))
          (loop $multiples
            (i32.store8 (local.get $multiple) (i32.const 1))
            (local.set $multiple (i32.add (local.get $multiple) (local.get $number)))
            (br_if $multiples (i32.lt_u (local.get $multiple) (global.get $limit))))))
      (br_if $numbers (i32.lt_u (local.tee $number (i32.add (local.get $number) (i32.const 1))) (global.get $limit))))
    (local.get $count)))
