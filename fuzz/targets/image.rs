//! What `planish inspect` and `planish check` read of an image, and so what the checker on a device does.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use planish_image::{Header, Image, checksum};

fuzz_target!(
    // Handing each function to another thread would take longer than checking it.
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |image: &[u8]| {
        let (_, _) = (planish::inspect(image), Image::parse_signed(image));
        if let Ok(verdict) = planish::tooling::check(image) {
            verdict.entries.iter().chain(&verdict.imports).for_each(|crossing| drop(crossing.to_string()));
        }
    }
);

// With a wrong length or checksum nothing else is read. So most changes are made in place, and the checksum is mended.
fuzz_mutator!(|image: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let header = Image::parse(&image[..size]).map(|image| image.header).ok().filter(|_| size <= max_size);
    let Some(header) = header.filter(|_| random.u32(..20) > 0) else { return fuzzer_mutate(image, size, max_size) };
    let edges = [0, Header::BYTES, header.veneers, header.certificate, header.length].map(|it| it as usize);
    let part = random.usize(..edges.len() - 1);
    if edges[part] < edges[part + 1] {
        let start = random.usize(edges[part]..edges[part + 1]);
        let length = (edges[part + 1] - start).min(1 << random.u32(..5));
        fuzzer_mutate(&mut image[start..start + length], length, length);
    }
    let (summed, sum) = image[..header.length as usize].split_last_chunk_mut().expect("it has a header");
    *sum = checksum(summed).to_le_bytes();
    size
});
