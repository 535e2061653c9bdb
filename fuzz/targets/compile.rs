//! Any bytes as a module. Its length picks the options, so that every seed is an ordinary file.

#![no_main]

use planish::tooling::{self, Extras};
use planish::{Abi, Error, OptLevel, Options, Output, Target};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = input.len();
    let mut pick = |count: usize| {
        let choice = choices % count;
        choices /= count;
        choice
    };
    let target = Target::all().nth(pick(Target::all().count())).unwrap();
    let level = [OptLevel::Speed, OptLevel::Speed, OptLevel::Size, OptLevel::None][pick(4)];
    let options = Options::new(target).opt_level(level);
    // These go by the length alone, since few inputs are long enough for another digit.
    let options = if input.len().is_multiple_of(5) { options.abi(Abi::Direct) } else { options };
    let options = match input.len() % 7 {
        0 => options.debug(true),
        1 => options.fuel(u64::MAX).debug(input.len().is_multiple_of(11)),
        2 => options.guest_stack(4096).memory(8192),
        3 => options.output(Output::Assembly),
        4 if !target.is_linux() => options.sparse(8192),
        _ => options,
    };
    let extras = Extras { measures_usage: matches!(input.len() % 7, 2 | 3), ..Extras::default() };
    // This error says that the compiler found a fault in its own work.
    if let Err(error @ Error::BackEnd { .. }) = tooling::compile(input, &options, extras) {
        panic!("{options:?}: {error}");
    }
});
