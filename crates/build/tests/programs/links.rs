//! `top` imports from `middle` and from `base`, and `middle` from `base` too.
#![deny(unsafe_code)]

use core::cell::RefCell;

include!(concat!(env!("OUT_DIR"), "/base.rs"));
include!(concat!(env!("OUT_DIR"), "/middle.rs"));
include!(concat!(env!("OUT_DIR"), "/top.rs"));
include!(concat!(env!("OUT_DIR"), "/mistaken.rs"));

struct Log(Vec<i32>);

impl base::Imports for Log {
    fn import_host_log(&mut self, _: &mut base::Caller, value: i32) -> Result<(), base::Trap> {
        self.0.push(value);
        if value < 0 { Err(base::Trap::Host(3)) } else { Ok(()) }
    }
}

fn main() {
    let storages = (base::Storage::new(), middle::Storage::new(), top::Storage::new(), base::Storage::new());
    let base = RefCell::new(base::Instance::new(&storages.0, Log(Vec::new())).unwrap());
    let middle = RefCell::new(middle::Instance::new(&storages.1, (), middle::Links { base: &base }).unwrap());
    let mut top = top::Instance::new(&storages.2, (), top::Links { base: &base, middle: &middle }).unwrap();
    assert_eq!(top.call_run(5), Ok(17));
    assert_eq!(top.call_run(-1), Err(top::Trap::Host(3)));
    assert_eq!(base.borrow_mut().call_add(3), Ok(20));
    assert_eq!(base.borrow().host.0, [2, 10, 5, -2, 3]);

    let held = base.borrow();
    assert_eq!(top.call_run(1), Err(top::Trap::Busy));
    drop(held);

    let mut other = base::Instance::new(&storages.3, Log(Vec::new())).unwrap();
    core::mem::swap(&mut other, &mut base.borrow_mut());
    assert_eq!(top.call_run(1), Err(top::Trap::Unlinkable));
    core::mem::swap(&mut other, &mut base.borrow_mut());
    assert_eq!(top.call_run(1), Ok(23));

    let storage = mistaken::Storage::new();
    let refused = mistaken::Instance::new(&storage, (), mistaken::Links { base: &base });
    assert_eq!(refused.err(), Some(mistaken::Trap::Unlinkable));
    println!("ok");
}
