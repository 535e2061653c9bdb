//! The loader's source in wasmi, on malformed images whose code is hostile. Each access must be aligned, and lie in what
//! the loader was given. `PLANISH_ROUNDS=N` makes N times as many.

use fastrand::Rng;
use planish::HostOptions;
use planish::tooling::{HostParts, host_parts};
use planish_image::{Header, Image, PEEK_BYTES, Refusal, prefix};
use planish_ir::Trap;
use wasmi::{Caller, Engine, Instance, Linker, Module, Store, Val};

use super::{compile, folder, mend};

/// Each region starts at its number times 2^28, so a wild address is in none.
const BYTES: usize = 1;
const OPENED: usize = 2;
const SERVED: usize = 3;
const WANTED: usize = 4;
const INSTANCE: usize = 5;
const SCRATCH: usize = 6;
const BUFFER: usize = 7;

const fn start(region: usize) -> u32 {
    (region as u32) << 28
}

struct Machine {
    regions: [Vec<u8>; 8],
    random: Rng,
    /// Present once the image is open.
    header: Option<Header>,
}

impl Machine {
    fn bytes(&mut self, address: u32, count: u32, writes: bool) -> &mut [u8] {
        let (region, offset) = (address as usize >> 28, address as usize & 0x0fff_ffff);
        assert!(address.is_multiple_of(count), "{address:#x} is misaligned");
        assert!(!writes || ![BYTES, SERVED, WANTED].contains(&region), "{address:#x} is written");
        let bytes = self.regions.get_mut(region).and_then(|bytes| bytes.get_mut(offset..offset + count as usize));
        bytes.unwrap_or_else(|| panic!("{address:#x} is out of bounds"))
    }

    fn load(&mut self, address: u32, count: u32) -> u32 {
        self.bytes(address, count, false).iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    /// A number near the edge of something.
    fn edge(&mut self) -> u32 {
        let Header { ram, memory_capacity, memory_size, memory_start, .. } = self.header.unwrap_or_default();
        let edges = [0, 0, 0, 16, PEEK_BYTES, ram, memory_capacity, memory_size, memory_start, self.random.u32(..)];
        self.random.choice(edges).unwrap().wrapping_add_signed(self.random.i32(-1..=1))
    }

    /// The image's code stores anything in the words that the loader reads, and returns anything.
    fn run_code(&mut self, address: u32) -> u32 {
        let header = self.header.expect("no code runs before the image is open");
        assert!(address.wrapping_sub(start(BYTES)) < header.veneers, "{address:#x} is called");
        for offset in [header.memory_size_at, header.suspension_at].into_iter().filter(|&it| it >= prefix::IMPORTS) {
            let word = self.edge().to_le_bytes();
            self.bytes(start(INSTANCE) + offset, 4, true).copy_from_slice(&word);
        }
        if self.random.bool() { 0 } else { self.edge() }
    }
}

struct Loader {
    store: Store<Machine>,
    instance: Instance,
}

impl Loader {
    fn new(HostParts { source, firmware, .. }: &HostParts) -> Loader {
        type C<'a> = Caller<'a, Machine>;
        let (engine, mut regions) = (Engine::default(), <[Vec<u8>; 8]>::default());
        (regions[SERVED], regions[WANTED]) = (source.served.bytes.clone(), source.wanted.bytes.clone());
        (regions[OPENED], regions[SCRATCH]) = (vec![0; firmware.image_bytes() as usize], vec![0; PEEK_BYTES as usize]);
        let mut linker = Linker::new(&engine);
        for (name, count) in [("load", 4), ("load16", 2), ("load8", 1)] {
            linker.func_wrap("loader", name, move |mut c: C, at: u32| c.data_mut().load(at, count)).unwrap();
        }
        for (name, count) in [("store", 4), ("store8", 1)] {
            let store = move |mut c: C, at: u32, value: u32| {
                c.data_mut().bytes(at, count, true).copy_from_slice(&value.to_le_bytes()[..count as usize])
            };
            linker.func_wrap("loader", name, store).unwrap();
        }
        for (name, region) in [("served", SERVED), ("wanted", WANTED), ("scratch", SCRATCH)] {
            linker.func_wrap("loader", name, move || start(region)).unwrap();
        }
        linker.func_wrap("loader", "get_modes", || 0).unwrap().func_wrap("loader", "set_modes", |_: u32| ()).unwrap();
        linker.func_wrap("loader", "call1", |mut c: C, at: u32, _: u32| c.data_mut().run_code(at)).unwrap();
        linker
            .func_wrap("loader", "call3", |mut c: C, at: u32, _: u32, _: u32, _: u32| c.data_mut().run_code(at))
            .unwrap();
        let call4 = |mut c: C, at: u32, _: u32, _: u32, _: u32, _: u32| c.data_mut().run_code(at);
        let trusts = |c: C, bytes: u32, length: u32, signature: u32, signature_length: u32| {
            let Image { signed, signature: wanted, .. } = Image::parse(&c.data().regions[BYTES]).unwrap();
            assert_eq!((bytes, signature), (start(BYTES), start(BYTES) + length));
            assert_eq!((length as usize, signature_length as usize), (signed.len(), wanted.len()));
            1
        };
        linker.func_wrap("loader", "call4", call4).unwrap().func_wrap("loader", "trusts", trusts).unwrap();
        let mut store = Store::new(&engine, Machine { regions, random: Rng::with_seed(1), header: None });
        let instance =
            linker.instantiate_and_start(&mut store, &Module::new(&engine, &source.module).unwrap()).unwrap();
        Loader { store, instance }
    }

    fn call(&mut self, name: &str, arguments: &[u32]) -> u32 {
        let function = self.instance.get_func(&self.store, name).unwrap();
        let mut results = vec![Val::I32(0); function.ty(&self.store).results().len()];
        let arguments = Vec::from_iter(arguments.iter().map(|&it| Val::I32(it as i32)));
        function.call(&mut self.store, &arguments, &mut results).unwrap();
        results.first().map_or(0, |it| it.i32().unwrap() as u32)
    }

    /// Opens the bytes, and uses an instance if that succeeds. Returns the code.
    fn load(&mut self, bytes: Vec<u8>) -> u32 {
        let (parsed, length) = (Image::parse(&bytes).map(|image| image.header), bytes.len() as u32);
        (self.store.data_mut().regions[BYTES], self.store.data_mut().header) = (bytes, None);
        let code = self.call("open", &[start(OPENED), start(BYTES), length]);
        let machine = self.store.data_mut();
        let mut name = machine.load(start(OPENED) + planish::tooling::image_at::UNMATCHED, 4);
        while name != 0 && machine.load(name, 1) != 0 {
            name += 1;
        }
        match parsed {
            Err(refusal) => assert_eq!(code, refusal.code()),
            Ok(header) if code == 0 && header.ram <= 1 << 18 => self.exercise(header),
            Ok(_) => assert!(code == 0 || code == Refusal::Damaged.code() || code >= Refusal::WrongCore.code()),
        }
        code
    }

    fn exercise(&mut self, header: Header) {
        let (instance, machine) = (start(INSTANCE), self.store.data_mut());
        (machine.header, machine.regions[INSTANCE]) = (Some(header), vec![0xa5; header.ram as usize]);
        self.call("init", &[instance, start(OPENED)]);
        for _ in 0..8 {
            let [address, length] = [(); 2].map(|()| self.store.data_mut().edge());
            let found = self.call("memory", &[instance, address, length]);
            let offset = found.wrapping_sub(instance + header.memory_at);
            assert!(found == 0 || u64::from(offset) + u64::from(length) <= header.memory_capacity.into());
            self.store.data_mut().regions[BUFFER] = vec![0; length as usize % 200];
            for name in ["read", "write"] {
                self.call(name, &[instance, address, start(BUFFER), length % 200]);
            }
        }
        if header.has(planish_image::flag::SUSPEND) {
            self.exercise_suspension(header);
        }
        self.call("exit_status", &[instance]);
        self.call("deinit", &[instance]);
    }

    /// Whatever the code does to its word, a call that is said to be over cannot be resumed.
    fn exercise_suspension(&mut self, header: Header) {
        let instance = start(INSTANCE);
        for _ in 0..4 {
            let code = match self.call("enter", &[instance, 2]) {
                0 => {
                    let code = self.store.data_mut().run_code(start(BYTES) + header.init);
                    self.call("leave", &[instance, code])
                }
                _ => self.call("resume", &[instance]),
            };
            let may_go_on = [Trap::Suspended.code(), Trap::OutOfFuel.code()].contains(&code);
            assert!(may_go_on || self.call("is_suspended", &[instance]) == 0);
        }
        self.call("cancel", &[instance]);
    }
}

fn mutate(image: &[u8], random: &mut Rng) -> Vec<u8> {
    let (header, mut bytes) = (Image::parse(image).unwrap().header, image.to_vec());
    for _ in 0..random.usize(1..4) {
        let at =
            if random.bool() { random.u32(..Header::BYTES) } else { random.u32(header.imports..header.certificate) };
        let word: &mut [u8; 4] = bytes[at as usize & !3..].first_chunk_mut().unwrap();
        let old = u32::from_le_bytes(*word);
        let near = [0, old, header.length, header.ram, header.imports, header.exports, 1 << 31];
        *word = match random.u32(..4) {
            0 => old ^ 1 << random.u32(..32),
            1 => old & !(0xff << (8 * (at % 4))) | random.u32(..4) << (8 * (at % 4)),
            _ => random.choice(near).unwrap().wrapping_add_signed(4 * random.i32(-3..=3)),
        }
        .to_le_bytes();
    }
    let length = u32::from_le_bytes(*bytes[4..].first_chunk().unwrap()) as usize;
    bytes.truncate(if random.u32(..20) == 0 { random.usize(4..bytes.len()) } else { length.max(4) });
    mend(&mut bytes);
    bytes
}

#[test]
fn no_image_makes_the_loader_leave_what_it_was_given() {
    let rounds = std::env::var("PLANISH_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (folder, mut random) = (folder(), Rng::with_seed(7));
    let description = r#"(module (import "a" "b" (func (param i32))) (memory 1) (global (export "g") (mut i32) (i32.const 0))
        (func (export "f") (call 0 (memory.grow (i32.const 1)))) (export "h" (func 1)) (@custom "planish.optional" "h"))"#;
    folder.write("small.wat", description);
    let options = HostOptions::new("cortex-m4f".parse().unwrap());
    for (flags, options) in [
        ("--memory 128K", options.clone()),
        ("--sparse 4K --suspend --stack-limit 1K", options.wasi(true).suspend(true)),
    ] {
        let mut loader = Loader::new(&host_parts(description.as_bytes(), &options).unwrap());
        // The code is never run, and its checksum would be most of the work.
        let image = without_code(&compile(&folder, "small.wat", &format!("--no-certificate {flags}")));
        assert_eq!(loader.load(image.clone()), 0);
        let codes = Vec::from_iter((0..8000 * rounds).map(|_| loader.load(mutate(&image, &mut random))));
        for code in [0].into_iter().chain((33..=38).chain(43..=45)) {
            assert!(codes.contains(&code), "no image gave {code}");
        }
    }
}

/// The same image with a word for all its code.
fn without_code(image: &[u8]) -> Vec<u8> {
    let parsed = Image::parse(image).unwrap();
    let (old, entry) = (parsed.header, |entry: u32| entry.min(Header::BYTES + 1));
    let moved = |offset: u32| offset - old.veneers + Header::BYTES + 4;
    let [length, veneers, imports, exports, certificate, signature] =
        [old.length, old.veneers, old.imports, old.exports, old.certificate, old.signature].map(moved);
    let [init, deinit, resume, place, peek] = [old.init, old.deinit, old.resume, old.place, old.peek].map(entry);
    let header =
        Header { length, veneers, imports, exports, certificate, signature, init, deinit, resume, place, peek, ..old };
    let mut bytes = Vec::from_iter(header.to_bytes().chain([0; 4]));
    bytes.extend(&image[old.veneers as usize..old.exports as usize]);
    for export in parsed.exports() {
        bytes.extend(export.key);
        bytes.extend(if export.is_global() { export.value } else { entry(export.value) }.to_le_bytes());
    }
    bytes.extend([0; 4]);
    mend(&mut bytes);
    bytes
}
