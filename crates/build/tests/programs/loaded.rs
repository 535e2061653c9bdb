//! Images whose calls run unbroken.

use core::mem::MaybeUninit;
use core::num::NonZeroUsize;

include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

use plugin::{Aligned, Caller, Errno, ExternRef, Image, Imports, Instance, Ram, Refusal, Stopper, Trap, V128};

macro_rules! image {
    ($name:literal) => {{
        static IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".pli")));
        &IMAGE.0
    }};
}

const STACK: usize = 4096;

#[derive(Default)]
struct Host<'r> {
    said: [u8; 5],
    stopper: Option<Stopper<'r>>,
    flushed: bool,
}

impl Imports for Host<'_> {
    fn import_env_swap(&mut self, caller: &mut Caller, address: i32, length: i32) -> Result<i32, Trap> {
        self.flushed = set_flushing(false);
        set_flushing(self.flushed);
        caller.memory_mut(address, length)?.reverse();
        self.stopper.into_iter().for_each(Stopper::stop);
        Ok(caller.global_level())
    }

    fn import_env_unused(&mut self, _: &mut Caller, _: V128, _: ExternRef, _: f64) -> Result<(), Trap> {
        unreachable!()
    }

    fn wasi_write(&mut self, _: i32, bytes: &[u8]) -> Result<usize, Errno> {
        self.said.copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn wasi_read(&mut self, _: i32, _: &mut [u8]) -> Result<usize, Errno> {
        unreachable!()
    }

    fn wasi_clock(&mut self, _: i32) -> Result<u64, Errno> {
        unreachable!()
    }

    fn wasi_sleep(&mut self, _: u64) -> Result<(), Errno> {
        unreachable!()
    }

    fn wasi_random(&mut self, _: &mut [u8]) -> Result<(), Errno> {
        unreachable!()
    }
}

fn checked(bytes: &[u8]) -> Result<Image<'_>, Refusal<'_>> {
    Image::open_checked(bytes, STACK, &mut [MaybeUninit::uninit(); 32 << 10])
}

fn trusted(bytes: &[u8]) -> Result<Image<'_>, Refusal<'_>> {
    unsafe { Image::open_trusted(bytes, STACK, |_, _| true) }
}

pub fn run() {
    refusals();
    calls(&checked(image!("flat")).unwrap(), 4096).unwrap();
    calls(&checked(image!("sparse")).unwrap(), 65536).unwrap();
    optional_exports().unwrap();
    ram().unwrap();
    a_cut_check().unwrap();
    float_modes().unwrap();
}

fn refusals() {
    let whole = image!("flat");
    let mut slot = Aligned([0xff; 16 << 10]);
    assert_eq!(trusted(&slot.0).err(), Some(Refusal::NotAnImage));
    slot.0[..whole.len()].copy_from_slice(whole);
    assert_eq!(trusted(&slot.0).err(), None);
    slot.0[200] ^= 1;
    let cases = [
        (&slot.0[..], Refusal::Damaged, 35),
        (&whole[1..], Refusal::Misaligned, 32),
        (&whole[..whole.len() - 1], Refusal::Truncated, 34),
        (image!("unmetered"), Refusal::NoFuel, 40),
        (image!("greedy"), Refusal::MissingImport("env.launch"), 43),
        (image!("lacking"), Refusal::MissingExport("count"), 44),
        (image!("mistyped"), Refusal::WrongType("level"), 45),
    ];
    for (bytes, refusal, code) in cases {
        assert_eq!((trusted(bytes).err(), checked(bytes).err(), refusal.code()), (Some(refusal), Some(refusal), code));
    }

    let (signature, mut is_asked) = (include_bytes!(concat!(env!("OUT_DIR"), "/signature")), false);
    let verify = |bytes: &[u8], given: &[u8]| {
        is_asked = true;
        bytes == &whole[..whole.len() - 68] && given == signature
    };
    let stack = unsafe { Image::open_trusted(whole, STACK, verify) }.unwrap().stack_bytes();
    assert!(is_asked && (48..STACK).contains(&stack));
    for bytes in [whole, image!("greedy")] {
        assert_eq!(unsafe { Image::open_trusted(bytes, STACK, |_, _| false) }.err(), Some(Refusal::Untrusted));
    }
    assert_eq!(unsafe { Image::open_trusted(whole, stack - 1, |_, _| true) }.err(), Some(Refusal::TooMuchStack(stack)));
    let cramped = Image::open_checked(whole, STACK, &mut []).err();
    assert_eq!(cramped, Some(Refusal::NotIsolated(planish_device::Error::TooLittleScratch)));
    assert_eq!(checked(image!("bare")).err(), Some(Refusal::NotIsolated(planish_device::Error::NoCertificate)));
}

fn calls(image: &Image, end: i32) -> Result<(), Trap> {
    let mut bytes = [0xaa; 16 << 10];
    let (first, rest) = bytes.split_at_mut(image.ram_bytes());
    let (mut first, mut rest) = (Ram::new(first), Ram::new(rest));
    let stopper = first.stopper();
    let mut app = Instance::new(image, &mut first, Host::default(), 1000)?;
    let mut other = Instance::new(image, &mut rest, Host::default(), 10)?;
    assert_eq!((app.fuel(), other.fuel(), image.takes_fuel()), (1000, 10, true));

    app.set_global_level(-2);
    let reference = NonZeroUsize::new(77);
    let mixed = app.call_mix(3, 1 << 40, 0.5, 2.0, V128([0x0f; 16]), reference)?;
    assert_eq!(mixed, (2.5, (1 << 40) - 6, V128([0xf0; 16]), reference));
    assert_eq!((app.call_swap(16), app.memory(16, 5)?), (Ok(-2), &b"olleh"[..]));
    assert_eq!((other.global_level(), other.memory(16, 5)?), (3, &b"hello"[..]));
    assert_eq!((image.has_say(), image.has_version(), app.global_version()), (true, true, Ok(2)));
    assert_eq!((app.call_say(), app.exit_status(), &app.host.said), (Err(Trap::Exit), 9, b"olleh"));

    let mut word = [1; 2];
    app.write(end - 1, &[9])?;
    app.read(end - 2, &mut word)?;
    assert_eq!((app.call_peek(end - 1), word), (Ok(9), [0, 9]));
    let outside = [
        app.read(end - 1, &mut word),
        app.write(end, &[0]),
        app.memory(-1, 2).map(drop),
        app.memory(1u64 << 32, 1).map(drop),
        app.call_peek(end).map(drop),
        app.call_swap(end - 4).map(drop),
    ];
    assert_eq!(outside, [Err(Trap::MemoryOutOfBounds); 6]);
    assert_eq!(app.memory(0, end).err(), (end > 4096).then_some(Trap::OutOfMemory));

    assert_eq!((app.call_count(2000), app.fuel()), (Err(Trap::OutOfFuel), 0));
    app.add_fuel(5000);
    app.call_count(2000)?;
    app.host.stopper = Some(stopper);
    assert_eq!(
        (app.call_swap(16), app.call_count(5), other.call_count(5)),
        (Err(Trap::Stopped), Err(Trap::Stopped), Ok(()))
    );
    let mut app = app.restart(50)?;
    assert_eq!((app.fuel(), app.global_level(), app.exit_status(), app.call_peek(16)), (50, 3, 0, Ok(b'h'.into())));
    Ok(())
}

fn optional_exports() -> Result<(), Trap> {
    let (image, mut bytes) = (checked(image!("old")).unwrap(), [0; 8 << 10]);
    let mut ram = Ram::new(&mut bytes);
    let mut app = Instance::new(&image, &mut ram, Host::default(), 100)?;
    assert_eq!((image.has_say(), image.has_version(), image.signature()), (false, false, &[][..]));
    assert_eq!((app.call_say(), app.global_version()), (Err(Trap::MissingExport), Err(Trap::MissingExport)));
    assert_eq!(app.call_swap(16), Ok(3));
    Ok(())
}

/// An instance keeps to the bytes that it asks for, wherever they lie, and finds in them nothing that they held.
fn ram() -> Result<(), Trap> {
    let image = trusted(image!("flat")).unwrap();
    for start in 0..8 {
        let (mut bytes, end) = (Aligned([0xaa; 8 << 10]), start + image.ram_bytes());
        for end in [start, start + 60, end - 8] {
            let mut ram = Ram::new(&mut bytes.0[start..end]);
            ram.stopper().stop();
            assert_eq!(Instance::new(&image, &mut ram, Host::default(), 1).err(), Some(Trap::OutOfMemory));
        }
        Instance::new(&image, &mut Ram::new(&mut bytes.0[start..end]), Host::default(), 1)?.write(4095, &[1])?;
        assert!(bytes.0[..start].iter().chain(&bytes.0[end..]).all(|&byte| byte == 0xaa));
        assert!(!bytes.0[start + 8..end - 8].windows(4).any(|word| word == [0xaa; 4]));
    }
    Ok(())
}

/// The forgery passes all the loader's own tests, and then reads outside its sandbox. Only the check refuses it.
fn a_cut_check() -> Result<(), Trap> {
    assert!(matches!(checked(image!("cut")), Err(Refusal::NotIsolated(planish_device::Error::Refused { .. }))));
    for (bytes, outcome) in [(image!("old"), Err(Trap::MemoryOutOfBounds)), (image!("cut"), Ok(0x5e))] {
        let (image, mut secrets) = (trusted(bytes).unwrap(), [0x5e; 16 << 10]);
        let mut ram = Ram::new(&mut secrets[..image.ram_bytes()]);
        assert_eq!(Instance::new(&image, &mut ram, Host::default(), 100)?.call_peek(10_000), outcome);
    }
    Ok(())
}

/// Sets whether the FPU flushes to zero, and says whether it did.
fn set_flushing(flushes: bool) -> bool {
    let old: u32;
    unsafe { core::arch::asm!("vmrs {}, fpscr", "vmsr fpscr, {}", out(reg) old, in(reg) u32::from(flushes) << 24) };
    old >> 24 & 1 == 1
}

/// The guest adds a denormal number, which the host's modes would flush.
fn float_modes() -> Result<(), Trap> {
    let (image, mut bytes) = (checked(image!("flat")).unwrap(), [0; 8 << 10]);
    let mut ram = Ram::new(&mut bytes);
    let mut app = Instance::new(&image, &mut ram, Host::default(), 100)?;
    set_flushing(true);
    let (sum, ..) = app.call_mix(3, 1, f32::from_bits(1), 0.0, V128([0; 16]), None)?;
    assert!(sum != 0.0 && set_flushing(true));
    app.call_swap(16)?;
    assert!(set_flushing(false) && !app.host.flushed);
    Ok(())
}
