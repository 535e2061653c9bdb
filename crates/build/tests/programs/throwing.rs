#![deny(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/throwing.rs"));

use std::num::NonZeroUsize;

use throwing::{Caller, Imports, Instance, Storage, Trap, V128};

struct Host;

impl Imports for Host {
    fn import_host_act(&mut self, caller: &mut Caller, action: i32) -> Result<i32, Trap> {
        match action {
            0 => Ok(1000),
            1 => Err(caller.throw_host_error(7)),
            2 => Err(caller.throw_mixed(5, V128([1; 16]), None, 0.25)),
            3 => Err(Trap::Exception),
            _ => Err(Trap::Host(4)),
        }
    }
}

fn main() -> Result<(), Trap> {
    let storage = Storage::new();
    let mut app = Instance::new(&storage, Host)?;
    assert_eq!((app.catch_mixed(), app.catch_tag3()), (None, None));
    assert_eq!(app.call_throw(None), Err(Trap::Exception));
    assert_eq!((app.catch_mixed(), app.catch_tag3()), (None, Some(())));
    assert_eq!(app.call_throw(NonZeroUsize::new(9)), Err(Trap::Exception));
    assert_eq!(app.catch_mixed(), Some((-2, V128([7; 16]), NonZeroUsize::new(9), 1.5)));

    assert_eq!((app.call_guard(0), app.call_guard(1)), (Ok(1000), Ok(7)));
    assert_eq!(app.call_guard(2), Err(Trap::Exception));
    assert_eq!((app.catch_mixed(), app.catch_host_error()), (Some((5, V128([1; 16]), None, 0.25)), None));
    assert_eq!((app.call_guard(3), app.call_guard(4)), (Err(Trap::NullException), Err(Trap::Host(4))));
    assert_eq!(app.restart()?.call_guard(1), Ok(7));
    println!("ok");
    Ok(())
}
