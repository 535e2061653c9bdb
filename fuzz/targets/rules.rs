//! The language of the rewrite rules.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| drop(planish_opt::check_rules(text)));
