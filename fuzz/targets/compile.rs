//! Any bytes as a module. Its length picks the options, so that every seed is an ordinary file.

#![no_main]

use planish::{Abi, Error, OptLevel, Options, Target};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = input.len();
    let mut pick = |count: usize| {
        let choice = choices % count;
        choices /= count;
        choice
    };
    let target = Target::all().nth(pick(Target::all().count())).unwrap();
    let level = [OptLevel::Speed, OptLevel::Speed, OptLevel::Size, OptLevel::None][pick(4)];
    let abi = [Abi::Instance, Abi::Instance, Abi::Direct][pick(3)];
    // This error says that the compiler found a fault in its own work.
    if let Err(error @ Error::BackEnd { .. }) = planish::compile(input, &Options::new(target).opt_level(level).abi(abi))
    {
        panic!("{target}, {level:?}, {abi:?}: {error}");
    }
});
