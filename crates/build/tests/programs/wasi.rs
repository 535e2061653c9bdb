#![deny(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/wasi.rs"));

use wasi::{Errno, Imports, Instance, Storage, Trap};

#[derive(Default)]
struct Host {
    streams: [Vec<u8>; 3],
    slept: u64,
}

impl Imports for Host {
    fn wasi_write(&mut self, fd: i32, bytes: &[u8]) -> Result<usize, Errno> {
        self.streams[fd as usize].extend(bytes);
        if fd == 1 { Ok(bytes.len()) } else { Err(Errno::NOSPC) }
    }

    fn wasi_read(&mut self, _: i32, bytes: &mut [u8]) -> Result<usize, Errno> {
        bytes[..5].copy_from_slice(b"hello");
        Ok(5)
    }

    fn wasi_clock(&mut self, clock: i32) -> Result<u64, Errno> {
        if clock == 1 { Ok(u64::MAX - 1) } else { Err(Errno::NOTSUP) }
    }

    fn wasi_sleep(&mut self, nanoseconds: u64) -> Result<(), Errno> {
        self.slept += nanoseconds;
        Ok(())
    }

    fn wasi_random(&mut self, bytes: &mut [u8]) -> Result<(), Errno> {
        bytes.fill(7);
        if bytes.len() < 4 { Ok(()) } else { Err(Errno(0)) }
    }

    fn wasi_argument(&mut self, index: usize) -> Option<&str> {
        ["a", "bc"].get(index).copied()
    }
}

fn main() -> Result<(), Trap> {
    let storage = Storage::new();
    let mut app = Instance::new(&storage, Host::default())?;
    assert_eq!((app.call__start(), app.exit_status()), (Err(Trap::Exit), 51));
    assert_eq!(app.host.streams, [&b""[..], b"hello", b"a\0bc\0"]);

    assert_eq!((app.call_time(0, 0, 200), app.call_time(1, 0, 200), app.call_tick(1, 208)), (Ok(58), Ok(0), Ok(0)));
    assert_eq!(app.memory(200, 16)?, [u64::MAX - 1, 1].map(u64::to_le_bytes).concat());
    assert_eq!((app.call_random(300, 3), app.memory(300, 4)?), (Ok(0), &[7, 7, 7, 0][..]));
    // An error is never taken for success.
    assert_eq!((app.call_random(300, 4), app.call_random(65535, 2)), (Ok(29), Err(Trap::MemoryOutOfBounds)));
    app.write(424, &(5u64 << 32).to_le_bytes())?;
    assert_eq!((app.call_poll(400, 500, 1, 600), app.host.slept), (Ok(0), 5 << 32));
    assert_eq!((app.call_status(1, 700), app.memory(700, 1)?), (Ok(0), &[2][..]));
    assert_eq!((app.call_variables(200, 204), app.memory(200, 8)?), (Ok(0), &[0; 8][..]));
    assert_eq!(app.restart()?.exit_status(), 0);
    println!("ok");
    Ok(())
}
