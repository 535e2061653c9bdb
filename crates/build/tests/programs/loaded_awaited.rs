//! Suspended calls of images.

include!(concat!(env!("OUT_DIR"), "/waiter.rs"));

use waiter::{Aligned, Image, Ram};

awaited_tests!(waiter);

static FLAT: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/awaited_flat.pli")));
static SPARSE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/awaited_sparse.pli")));

fn sent<T: Send>(value: T) -> T {
    value
}

pub fn run() {
    let mut bytes = [0; 80 << 10];
    let mut ram = Ram::new(&mut bytes);
    for Aligned(bytes) in [FLAT, SPARSE] {
        let checked = Image::open_checked(bytes, 8192, &mut [core::mem::MaybeUninit::uninit(); 32 << 10]).unwrap();
        let trusted = unsafe { Image::open_trusted(bytes, 8192, |_, _| true) }.unwrap();
        // Each import of checked code starts only once that has left, and one poll serves no more than 256 of them.
        for (image, yields) in [(&trusted, 0), (&checked, 3)] {
            ram.yield_every(0);
            abandon(Instance::new(image, &mut ram, Host::default(), 1000));
            assert_eq!(finish(Instance::new(image, &mut ram, Host::default(), 100)).0.err(), Some(Trap::OutOfFuel));
            let mut app = finish(sent(Instance::new(image, &mut ram, Host::default(), 1000))).0.unwrap();
            test(&mut app);
            assert_eq!(finish(sent(app.call_chain(1000, 0))), (Ok((-1, 0.5)), yields));
            abandon(app.call_chain(1, 1));
            assert_eq!(finish(app.restart(1000)).0.unwrap().global_started(), 42);

            ram.yield_every(100);
            let stopper = ram.stopper();
            let (app, waits) = finish(Instance::new(image, &mut ram, Host::default(), 1000));
            assert_eq!(waits, 3);
            test_turns(&mut app.unwrap(), || stopper.stop());
        }
    }
}
