#![deny(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/limited.rs"));

use limited::{Caller, Imports, Instance, Storage, Trap};

static STORAGE: Storage = Storage::new();

struct Host;

impl Imports for Host {
    /// Gives the guest fuel for ever, and has another thread stop it.
    fn import_host_spinning(&mut self, caller: &mut Caller) -> Result<(), Trap> {
        assert!((1..10).contains(&caller.fuel()));
        caller.set_fuel(u64::MAX);
        std::thread::spawn(|| STORAGE.stop());
        Ok(())
    }
}

fn main() -> Result<(), Trap> {
    let mut app = Instance::new(&STORAGE, Host)?;
    assert_eq!((app.fuel(), app.trap_address()), (500, 0));

    let (first, end) = (1048576 - 4096, 1048576 + 4096);
    assert_eq!((app.memory(1048576, 5)?, app.global___heap_base()), (&b"hello"[..], 1048592));
    for address in [first, end - 1] {
        app.memory_mut(address, 1)?[0] = 9;
        assert_eq!(app.call_load(address), Ok(9));
    }
    for address in [0, first - 1, end] {
        assert_eq!(app.memory(address, 1), Err(Trap::MemoryOutOfBounds));
        assert_eq!(app.read(address, &mut [0]).or(app.write(address, &[0])), Err(Trap::MemoryOutOfBounds));
        assert_eq!(app.call_load(address), Err(Trap::MemoryOutOfBounds));
    }
    assert!(app.memory(1, 0)?.is_empty() && app.memory(first, 8192).is_ok() && app.memory(first - 1, 2).is_err());
    assert!(app.trap_address().abs_diff(main as *const () as usize) < 16 << 20, "it lies in the program's code");

    app.set_fuel(5000);
    app.call_count(3000)?;
    assert!((1998..=2000).contains(&app.fuel()), "{}", app.fuel());
    assert_eq!((app.call_count(3000), app.fuel()), (Err(Trap::OutOfFuel), 0));

    app.set_fuel(10);
    assert_eq!((app.call_spin(), app.call_count(5000)), (Err(Trap::Stopped), Err(Trap::Stopped)));
    app.add_fuel(u64::MAX);
    assert_eq!((app.fuel(), app.call_count(1)), (u64::MAX, Err(Trap::Stopped)));
    app.set_fuel(10_000);
    app.call_count(5000)?;

    STORAGE.stop();
    let mut app = app.restart()?;
    assert_eq!((app.fuel(), app.trap_address(), app.call_count(100)), (500, 0, Ok(())));
    println!("ok");
    Ok(())
}
