include!(concat!(env!("OUT_DIR"), "/sparse.rs"));

use sparse::{Caller, Imports, Instance, Storage, Trap};

static STORAGE: Storage = Storage::new();

struct Host;

impl Imports for Host {
    fn import_host_answer(&mut self, caller: &mut Caller) -> Result<(), Trap> {
        let mut word = [0; 5];
        caller.read(1 << 20, &mut word)?;
        caller.write(100, &word)
    }
}

fn test() -> Result<bool, Trap> {
    let mut app = Instance::new(&STORAGE, Host)?;
    let (least, end, mut bytes) = (app.peak_ram(), 17 << 16, [1; 200]);
    app.read((1 << 20) - 100, &mut bytes)?;
    let reads_flash = bytes[..100] == [0; 100] && &bytes[100..106] == b"hello\0" && app.peak_ram() == least;
    let is_answered = app.call_ask()? == i32::from(b'h') && app.memory(100, 5)? == b"hello";
    app.memory_mut(end - 1, 1)?[0] = 9;
    let is_written = app.call_load(end - 1)? == 9 && (least + 1..=4096).contains(&app.peak_ram());
    let outside = [app.read(end - 1, &mut [0; 2]), app.write(end, &[0]), app.memory(-1, 2).map(drop)];
    let too_much = [app.write(0, &[7; 5000]), app.memory(0, 5000).map(drop)];
    let is_refused = outside == [Err(Trap::MemoryOutOfBounds); 3] && too_much == [Err(Trap::OutOfMemory); 2];
    Ok(reads_flash && is_answered && is_written && is_refused && app.call_load(0)? == 0)
}

pub fn run() {
    assert_eq!(test(), Ok(true));
}
