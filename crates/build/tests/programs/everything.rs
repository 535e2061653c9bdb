#![deny(unsafe_code)]

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};

include!(concat!(env!("OUT_DIR"), "/everything.rs"));

use everything::{Caller, ExternRef, Imports, Instance, Storage, Trap, V128};

static STORAGE: Storage = Storage::new();

#[derive(Default)]
struct Host {
    starts: u32,
    heard: String,
}

impl Imports for Host {
    fn import_host_mirror(
        &mut self,
        _: &mut Caller,
        a: i32,
        b: i64,
        c: f32,
        d: f64,
        e: V128,
        f: ExternRef,
    ) -> Result<(ExternRef, V128, f64, f32, i64, i32), Trap> {
        Ok((f, e, d, c, b, a))
    }

    fn import_host_shout(&mut self, caller: &mut Caller, address: i32, length: i32) -> Result<(), Trap> {
        match length {
            0 => return Err(Trap::Host(u16::MAX)),
            1 => panic!("the import gave up"),
            _ => self.heard += str::from_utf8(caller.memory(address, length)?).unwrap(),
        }
        caller.memory_mut(address, length)?.make_ascii_uppercase();
        caller.set_global_count(caller.global_count() + 10);
        Ok(())
    }

    fn import_host_begin(&mut self, caller: &mut Caller) -> Result<(), Trap> {
        let mut copy = [0; 5];
        caller.read(100, &mut copy)?;
        assert_eq!((caller.memory(100, 5)?, &copy), (&b"hello"[..], b"hello"));
        self.starts += 1;
        if self.starts < 3 { Ok(()) } else { Err(Trap::Host(0)) }
    }
}

fn main() -> Result<(), Trap> {
    let mut app = Instance::new(&STORAGE, Host::default())?;
    if std::env::args().any(|argument| argument == "panic") {
        println!("unwound: {:?}", catch_unwind(AssertUnwindSafe(|| app.call_shout(100, 1))).is_err());
    }
    assert!(catch_unwind(|| Instance::new(&STORAGE, Host::default()).is_ok()).is_err());

    let (reference, lanes) = (NonZeroUsize::new(usize::MAX), std::array::from_fn(|lane| lane as u8));
    let mirrored = (reference, V128(lanes.map(u8::wrapping_neg)), 4.5, 3.5, i64::MIN, -1);
    assert_eq!(app.call_mirror(-1, i64::MIN, 3.5, 4.5, V128(lanes), reference), Ok(mirrored));

    assert_eq!(app.call_shout(100, 5), Ok(b'H'.into()));
    assert_eq!(app.call_shout(100, -1), Err(Trap::MemoryOutOfBounds));
    assert_eq!(app.call_shout(100, 0), Err(Trap::Host(u16::MAX)));
    assert_eq!((app.host.heard.as_str(), app.global_count(), app.global_answer()), ("hello", 11, 42));
    assert_eq!(app.call_load(65536), Err(Trap::MemoryOutOfBounds));
    let trap = app.call_divide(1, 0).unwrap_err();
    assert_eq!((trap, trap.code(), trap.to_string().as_str()), (Trap::DivideByZero, 6, "integer divide by zero"));

    // Each memory ends just where it should, before and after it grows.
    for (main, wide) in [(65536, 10u64), (131072, 15)] {
        assert!(app.memory(main, 0).is_ok() && app.memory(main, 1).is_err() && app.memory(main + 1, 0).is_err());
        assert!(app.memory1(0, wide).is_ok() && app.memory1(1, wide).is_err());
        app.memory_mut(main - 1, 1)?[0] = 9;
        assert_eq!(app.call_load(main - 1), Ok(9));
        app.call_grow()?;
    }
    assert_eq!(app.memory1(7, 3)?, b"abc");
    assert!(app.memory1(u64::MAX, 2).is_err() && app.memory1(1u64 << 32, 1).is_err() && app.memory(-1, 2).is_err());

    let mut copy = [0; 5];
    app.write1(17, b"xyz")?;
    app.read1(15, &mut copy)?;
    assert_eq!((app.write1(18, b"123"), app.read1(16, &mut copy)), (Err(Trap::MemoryOutOfBounds), Err(Trap::MemoryOutOfBounds)));
    assert_eq!((&copy, app.memory1(18, 2)?), (b"\0\0xyz", &b"yz"[..]));
    app.write(131071, b"!")?;
    assert_eq!((app.call_load(131071), app.write(-1, b"ab")), (Ok(b'!'.into()), Err(Trap::MemoryOutOfBounds)));

    // An instance moves, to another thread too, and a second one shares nothing with it.
    let storage = Storage::new();
    assert_eq!(Instance::new(&storage, Host::default())?.memory(100, 5)?, b"hello");
    let app = std::thread::spawn(move || app.restart()).join().unwrap()?;
    assert_eq!((app.memory(100, 5)?, app.global_count(), app.host.starts), (&b"hello"[..], 0, 2));
    assert_eq!(app.restart().err(), Some(Trap::Host(0)));

    // Each takes 8 GiB of addresses, so a process would run out of them if a drop did not give them back.
    for _ in 0..20_000 {
        Instance::new(&STORAGE, Host::default())?;
    }
    println!("ok");
    Ok(())
}
