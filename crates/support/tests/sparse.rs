//! Runs the runtime of a sparse memory in wasmi, against a plain array. A failed check of its own would trap there.

use fastrand::Rng;
use planish_ir::SparseMemory;
use planish_support::sparse::{Flash, MODULE, Ram};
use wasmi::{Engine, Extern, Global, Instance, Memory, MemoryType, Module, Mutability, Store, Val};

/// What the rest of an instance takes.
const STATE: u32 = 64;

struct Runtime {
    store: Store<()>,
    instance: Instance,
    layout: Ram,
    ram: Memory,
    flash: Vec<u8>,
    size: Global,
}

impl Runtime {
    fn new(module: &Module, bytes: u32, pieces: &[(u32, Vec<u8>)], size: u32) -> Runtime {
        let (mut store, layout) = (Store::new(module.engine(), ()), Ram::within(bytes));
        let Flash { bytes: flash, pieces_end, .. } = Flash::new(pieces);
        let mut memory = |contents: &[u8]| {
            let mut ty = MemoryType::builder();
            ty.min(contents.len() as u64).page_size_log2(0);
            let memory = Memory::new(&mut store, ty.build().unwrap()).unwrap();
            memory.write(&mut store, 0, contents).unwrap();
            memory
        };
        let (ram, constants) = (memory(&vec![0xa5; layout.bytes as usize]), memory(&flash));
        let highest_hit = SparseMemory::highest_hit(layout.bytes);
        let mut imports = Vec::from([ram, ram, constants].map(Extern::from));
        for given in [layout.slots, layout.bytes, highest_hit, STATE, SparseMemory::TAIL, pieces_end] {
            imports.push(Global::new(&mut store, Val::I32(given as i32), Mutability::Const).into());
        }
        let size = Global::new(&mut store, Val::I32(size as i32), Mutability::Var);
        imports.push(size.into());
        let instance = Instance::new(&mut store, module, &imports).unwrap();
        let mut runtime = Runtime { store, instance, layout, ram, flash, size };
        runtime.call::<0>("init", &[]);
        runtime
    }

    fn call<const N: usize>(&mut self, name: &str, args: &[u32]) -> [u32; N] {
        let (args, mut results) = (Vec::from_iter(args.iter().map(|&arg| Val::I32(arg as i32))), vec![Val::I32(0); N]);
        self.instance.get_func(&self.store, name).unwrap().call(&mut self.store, &args, &mut results).unwrap();
        std::array::from_fn(|at| results[at].i32().unwrap() as u32)
    }

    fn peak(&self) -> u32 {
        self.instance.get_global(&self.store, "peak").unwrap().get(&self.store).i32().unwrap() as u32
    }

    fn ram(&self, offset: u32, length: u32) -> &[u8] {
        &self.ram.data(&self.store)[offset as usize..][..length as usize]
    }

    fn view(&mut self, address: u32, wanted: u32) -> &[u8] {
        match self.call("view", &[address, wanted]) {
            [offset @ ..0x8000_0000, length] => self.ram(offset, length),
            [pointer, length] => &self.flash[(pointer & 0x7fff_ffff) as usize..][..length as usize],
        }
    }

    /// What compiled code does with the cache.
    fn look_up(&self, address: u32) -> Option<u32> {
        let slot = address / SparseMemory::GRANULE % self.layout.slots;
        let offset = address.wrapping_add(u32::from_le_bytes(self.ram(4 * slot, 4).try_into().unwrap()));
        Some(offset).filter(|&offset| offset <= SparseMemory::highest_hit(self.layout.bytes))
    }
}

fn module() -> Module {
    let mut config = wasmi::Config::default();
    config.wasm_custom_page_sizes(true);
    Module::new(&Engine::new(&config), MODULE).unwrap()
}

/// Makes the same random calls for a seed, whatever the RAM. Gives the peak, and how many writes failed.
fn exercise(module: &Module, seed: u64, bytes: u32) -> (u32, usize) {
    let mut rng = Rng::with_seed(seed);
    let mut model = vec![0; rng.usize(20_000..70_000)];
    let mut pieces = Vec::new();
    for start in (rng.usize(0..3) * 700..19_000).step_by(rng.usize(3000..20_000)) {
        let contents = Vec::from_iter((0..rng.usize(1..1000)).map(|_| rng.u8(..)));
        model[start..][..contents.len()].copy_from_slice(&contents);
        pieces.push((start as u32, contents));
    }
    let mut runtime = Runtime::new(module, bytes, &pieces, model.len() as u32);
    let (centres, mut failures) = (Vec::from_iter((0..rng.usize(1..12)).map(|_| rng.usize(..model.len()))), 0);
    for _ in 0..400 {
        let size = model.len();
        let near = |rng: &mut Rng, length: usize| {
            let centre = [0, size, centres[rng.usize(..centres.len())], centres[0]][rng.usize(..4)];
            (centre + rng.usize(..1200)).saturating_sub(600).min(size - length)
        };
        let longest = [8, 100, 1500][rng.usize(..3)];
        let (width, length) = (1 << rng.usize(..5), rng.usize(..longest));
        let (address, to, from) = (near(&mut rng, width), near(&mut rng, length), near(&mut rng, length));
        let mut changed = model.clone();
        let [is_written] = match rng.usize(..10) {
            0..=2 => {
                let bits = if rng.bool() { rng.u128(..) } else { 0 };
                changed[address..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
                let distance = rng.u32(..=SparseMemory::TAIL - width as u32);
                let place = [(address as u32).wrapping_sub(distance), distance];
                let place = if width == 16 { &[address as u32][..] } else { &place };
                let words = (0..width.div_ceil(4)).map(|word| (bits >> (32 * word)) as u32);
                runtime.call(&format!("store{}", 8 * width), &Vec::from_iter(place.iter().copied().chain(words)))
            }
            3 | 4 => {
                changed.copy_within(from..from + length, to);
                runtime.call("copy", &[to as u32, from as u32, length as u32])
            }
            5 => {
                let (byte, to, length) =
                    [(7, to, length), (0x100, to, length), (0, 0, rng.usize(..size))][rng.usize(..3)];
                changed[to..][..length].fill(byte as u8);
                runtime.call("fill", &[to as u32, byte, length as u32])
            }
            6 => {
                changed.resize(size + length, 0);
                runtime.size.set(&mut runtime.store, Val::I32(changed.len() as i32)).unwrap();
                [1]
            }
            7 => {
                let [offset] = runtime.call("place", &[to as u32, length as u32]);
                assert!(offset == 0 || runtime.ram(offset, length as u32) == &model[to..][..length]);
                [offset]
            }
            _ => {
                let width = width.min(4);
                let [word] = runtime.call(&format!("load{}", 8 * width), &[address as u32]);
                assert_eq!(word, model[address..][..width].iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte)));
                [1]
            }
        };
        failures += usize::from(is_written == 0);
        model = if is_written == 0 { model } else { changed };

        let stray = address as u32 + [0, 1 << 14, 1 << 15, 1 << 16, 1 << 31, 300][rng.usize(..6)];
        if let Some(offset) = runtime.look_up(stray) {
            let reach = (stray | 255) + 1 + SparseMemory::TAIL - stray;
            assert_eq!(runtime.ram(offset, reach), &model[stray as usize..][..reach as usize]);
        }
        if let [offset @ ..0x8000_0000] = runtime.call("resident", &[stray, length as u32]) {
            assert_eq!(runtime.ram(offset, length as u32), &model[stray as usize..][..length]);
        }
        let bytes = runtime.view(stray, length as u32);
        assert!(model.get(stray as usize..).unwrap_or_default().starts_with(bytes));
        assert_eq!(bytes.is_empty(), stray as usize >= model.len());
    }
    let mut contents: Vec<u8> = Vec::new();
    while contents.len() < model.len() {
        contents.extend(runtime.view(contents.len() as u32, 1));
    }
    assert!(contents == model, "seed {seed} in {bytes} bytes");
    (runtime.peak(), failures)
}

#[test]
fn it_holds_what_an_array_does_and_its_peak_is_just_enough() {
    let module = module();
    for seed in 0..12 {
        let (peak, failures) = exercise(&module, seed, 200_000);
        assert_eq!(failures, 0);
        assert_eq!(exercise(&module, seed, peak - STATE), (peak, 0));
        assert!(exercise(&module, seed, peak - STATE - 1).1 > 0);
        assert!(exercise(&module, seed, Ram::LEAST + 150 * seed as u32).1 > 0);
    }
}

#[test]
fn zeros_take_no_ram() {
    let mut runtime = Runtime::new(&module(), Ram::LEAST, &[(1000, vec![0; 9])], 1 << 30);
    assert_eq!(runtime.call("fill", &[2000, 0, (1 << 30) - 2000]), [1]);
    for address in (0..20_000).step_by(1001) {
        assert_eq!(runtime.call("store64", &[address, 0, 0, 0]), [1]);
    }
    assert_eq!([8, 1024].map(|address| runtime.call("store8", &[address, 0, 1])), [[1], [0]]);
}

#[test]
fn more_ram_never_holds_less() {
    let room = |bytes| Some(Ram::within(bytes)).map(|ram| ram.bytes - 5 * ram.slots);
    assert!((Ram::LEAST..140_000).all(|bytes| Ram::within(bytes).bytes <= bytes && room(bytes) <= room(bytes + 1)));
}
