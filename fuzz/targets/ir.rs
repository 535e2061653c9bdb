//! The IR's text form. What the verifier accepts must also survive printing.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(program) = planish_ir::parse(text)
        && planish_ir::verify(&program).is_ok()
    {
        planish_ir::parse(&program.to_string()).expect("what is printed can be read");
    }
});
