//! An object, and two images that take turns in one slot of RAM.

use core::mem::MaybeUninit;

include!(concat!(env!("OUT_DIR"), "/app.rs"));
include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

const FIRST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/first.pli"));
const SECOND: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/second.pli"));

pub fn run() {
    let storage = app::Storage::new();
    let mut app = app::Instance::new(&storage, ()).unwrap();
    assert_eq!((app.call_add(1), app.call_add(1021)), (Ok(41), Err(app::Trap::MemoryOutOfBounds)));

    let (mut slot, mut bytes) = (plugin::Aligned([0; 4 << 10]), [0; 4 << 10]);
    for (image, sum) in [(FIRST, 42), (SECOND, 43)] {
        slot.0[..image.len()].copy_from_slice(image);
        let image = plugin::Image::open_checked(&slot.0, 4096, &mut [MaybeUninit::uninit(); 32 << 10]).unwrap();
        let mut ram = plugin::Ram::new(&mut bytes);
        let mut instance = plugin::Instance::new(&image, &mut ram, (), 0).unwrap();
        assert_eq!((instance.call_add(1), instance.call_add(1021)), (Ok(sum), Err(plugin::Trap::MemoryOutOfBounds)));
    }
}
