//! An image that throws, and is thrown to.

include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

use plugin::{Aligned, Caller, Image, Imports, Instance, Ram, Trap};

static IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/app.pli")));

struct Host;

impl Imports for Host {
    fn import_env_act(&mut self, caller: &mut Caller, number: i32) -> Result<(), Trap> {
        Err(caller.throw_error(number, 0.5))
    }
}

pub fn run() {
    let image = unsafe { Image::open_trusted(&IMAGE.0, 1 << 16, |_, _| true) }.unwrap();
    let mut bytes = [0xa5; 1024];
    let mut ram = Ram::new(&mut bytes);
    let mut app = Instance::new(&image, &mut ram, Host, 0).unwrap();
    assert_eq!(app.catch_error(), None);
    assert_eq!((app.call_double(4), app.catch_error()), (Err(Trap::Exception), Some((4, 1.0))));
}
