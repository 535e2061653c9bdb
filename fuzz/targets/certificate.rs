//! What `planish check` reads: an object, and the certificate in it.

#![no_main]

use std::ops::Range;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use object::{Object, ObjectSection};

fuzz_target!(
    // Handing each function to another thread would take longer than checking it.
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |object: &[u8]| {
        if let Ok(verdict) = planish::tooling::check(object) {
            // The command prints these, and their text is made of the certificate's numbers.
            verdict.entries.iter().chain(&verdict.imports).for_each(|crossing| drop(crossing.to_string()));
        }
    }
);

// A change of length moves the sections, and then only the ELF header is read. So most changes are made in place.
fuzz_mutator!(|object: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let part = match random.u32(..20) {
        0 => None,
        1..=2 => Some(0..size),
        3..=8 => section(&object[..size], ".text"),
        _ => section(&object[..size], ".planish.certificate"),
    };
    let Some(part) = part.filter(|part| !part.is_empty() && size <= max_size) else {
        return fuzzer_mutate(object, size, max_size);
    };
    let start = random.usize(part.clone());
    let length = (part.end - start).min(1 << random.u32(..7));
    fuzzer_mutate(&mut object[start..start + length], length, length);
    size
});

fn section(object: &[u8], name: &str) -> Option<Range<usize>> {
    let (start, length) = object::File::parse(object).ok()?.section_by_name(name)?.file_range()?;
    let range = start as usize..start.checked_add(length)? as usize;
    object.get(range.clone()).map(|_| range)
}
