//! A guest with no code, and its folders.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use planish_wasi::{Access, Context, Stream};
use tempfile::TempDir;

pub const BADF: u16 = 8;
pub const BUSY: u16 = 10;
pub const INVAL: u16 = 28;
pub const NAMETOOLONG: u16 = 37;
pub const NOTSUP: u16 = 58;
pub const PERM: u16 = 63;
pub const ROFS: u16 = 69;
pub const NOTCAPABLE: u16 = 76;

pub const READ: u64 = 1 << 1;
pub const WRITE: u64 = 1 << 6;

/// The preopens: `work`, and the read-only `work/above/kept`.
pub const WORK: u64 = 3;
pub const KEPT: u64 = 4;

/// Addresses for a call's results.
pub const RESULT: u64 = 0;
pub const BUFFER: u64 = 256;
const FIRST_FREE: usize = 4096;

pub struct Guest {
    pub context: Context,
    pub memory: Vec<u8>,
    free: usize,
    root: TempDir,
}

impl Guest {
    pub fn new() -> Guest {
        Guest::with_streams([(); 3].map(|()| Box::new(tempfile::tempfile().unwrap()) as Stream))
    }

    pub fn with_input(input: impl std::os::fd::AsFd + Send + 'static) -> Guest {
        let output = || Box::new(File::options().write(true).open("/dev/null").unwrap());
        Guest::with_streams([Box::new(input), output(), output()])
    }

    fn with_streams(streams: [Stream; 3]) -> Guest {
        let root = TempDir::new().unwrap();
        let path = |path| root.path().join(path);
        for folder in ["outside", "work", "work/folder", "work/above", "work/above/kept", "work/above/kept/folder"] {
            fs::create_dir(path(folder)).unwrap();
            fs::write(path(folder).join("file"), folder).unwrap();
        }
        symlink("../outside", path("work/relative")).unwrap();
        symlink(path("outside"), path("work/absolute")).unwrap();
        symlink("../outside/new", path("work/dangling")).unwrap();
        symlink("above/kept/file", path("work/into")).unwrap();
        let mut context = Context::new(vec![c"name".into()], vec![c"A=b".into()], streams).unwrap();
        context.preopen(&path("work"), "/work", Access::ReadWrite).unwrap();
        context.preopen(&path("work/above/kept"), "/kept", Access::ReadOnly).unwrap();
        Guest { context, memory: vec![0; 1 << 16], free: FIRST_FREE, root }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: &[u64]) -> u16 {
        self.context.call(name, arguments, &mut self.memory).unwrap()
    }

    /// Gives the address and the length. The room is used again after many others.
    pub fn place(&mut self, bytes: impl AsRef<[u8]>) -> [u64; 2] {
        let bytes = bytes.as_ref();
        let start = if self.free + bytes.len() > self.memory.len() { FIRST_FREE } else { self.free };
        self.free = start + bytes.len();
        self.memory[start..self.free].copy_from_slice(bytes);
        [start as u64, bytes.len() as u64]
    }

    pub fn place_words(&mut self, words: &[u64]) -> u64 {
        self.place(Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))[0]
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(*self.memory[address as usize..].first_chunk().unwrap())
    }

    /// The 32 bits at [`RESULT`].
    pub fn result(&self) -> u64 {
        self.word(RESULT) & 0xffff_ffff
    }

    /// Follows links.
    pub fn open(&mut self, folder: u64, path: &str, flags: u64, rights: u64) -> Result<u64, u16> {
        let [address, length] = self.place(path);
        match self.call("path_open", &[folder, 1, address, length, flags, rights, 0, 0, RESULT]) {
            0 => Ok(self.result()),
            errno => Err(errno),
        }
    }

    /// Reads or writes so many bytes at [`BUFFER`].
    pub fn transfer(&mut self, function: &str, fd: u64, bytes: u64) -> Result<u64, u16> {
        let list = self.place_words(&[BUFFER | bytes << 32]);
        match self.call(function, &[fd, list, 1, RESULT]) {
            0 => Ok(self.result()),
            errno => Err(errno),
        }
    }

    /// Any change to what the guest must leave alone changes this.
    pub fn protected_state(&self) -> Vec<String> {
        fn describe(path: &Path, lines: &mut Vec<String>) {
            let status = fs::symlink_metadata(path).unwrap();
            let (contents, times) =
                (fs::read(path).ok(), (status.modified().ok(), status.ctime(), status.ctime_nsec()));
            lines.push(format!("{path:?} {} {} {contents:?} {times:?}", status.ino(), status.nlink()));
            if status.is_dir() {
                fs::read_dir(path).unwrap().for_each(|entry| describe(&entry.unwrap().path(), lines));
            }
        }
        let mut lines = vec![fs::read_dir(&self.root).unwrap().count().to_string()];
        ["outside", "work/above/kept"].iter().for_each(|folder| describe(&self.path(folder), &mut lines));
        lines
    }
}
