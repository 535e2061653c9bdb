//! What `planish verify` reads of an object: the ELF, the record in it, and Thumb instructions.

#![no_main]

libfuzzer_sys::fuzz_target!(|object: &[u8]| drop(planish_verify::read_object(object)));
