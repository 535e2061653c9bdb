//! Listing a directory.
//!
//! The entries are read whole when a listing starts, and a cookie is an index among them. So none is skipped or
//! repeated if the guest changes the directory meanwhile, on any file system. The kernel's own cookies would not fit in
//! the 32 bits of the guest's `telldir`.

use std::mem::MaybeUninit;

use rustix::fs::{AtFlags, FileType, RawDir, SeekFrom, seek, statat};
use rustix::io::Errno;

use crate::descriptors::Descriptor;
use crate::errno::Result;
use crate::memory::{Memory, Span};
use crate::{Context, rights, status};

/// Entries as the guest gets them: each a `dirent` and its name.
#[derive(Default)]
pub struct Listing {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Listing {
    fn read(directory: &Descriptor) -> Result<Listing> {
        seek(directory, SeekFrom::Start(0))?;
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut entries = RawDir::new(directory, &mut buffer);
        let mut listing = Listing::default();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                // A directory that was removed is empty.
                Err(Errno::NOENT) => break,
                entry => entry?,
            };
            let name = entry.file_name().to_bytes();
            let file_type = match entry.file_type() {
                // Some file systems give no type in a listing, and not every guest falls back to `stat`.
                FileType::Unknown => statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                known => known,
            };
            listing.starts.push(listing.bytes.len());
            let next_cookie = listing.starts.len() as u64;
            let words = [next_cookie, entry.ino(), name.len() as u64 | u64::from(status::file_type(file_type)) << 32];
            listing.bytes.extend(words.map(u64::to_le_bytes).as_flattened());
            listing.bytes.extend(name);
        }
        Ok(listing)
    }

    fn since(&self, cookie: u64) -> &[u8] {
        let start = usize::try_from(cookie).ok().and_then(|index| self.starts.get(index));
        start.map_or(&[], |&start| &self.bytes[start..])
    }
}

impl Context {
    /// The last entry may be cut off. Only a buffer that is not full marks the end.
    pub(crate) fn fd_readdir(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        buffer: Span,
        cookie: u64,
        result: u32,
    ) -> Result {
        self.descriptors.directory(fd, rights::FD_READDIR)?;
        let (directory, buffer) = (self.descriptors.get_mut(fd, rights::NONE)?, memory.bytes_mut(buffer)?);
        let listing = match directory.listing.take() {
            Some(listing) if cookie != 0 => listing,
            _ => Listing::read(directory)?,
        };
        let entries = directory.listing.insert(listing).since(cookie);
        let count = entries.len().min(buffer.len());
        buffer[..count].copy_from_slice(&entries[..count]);
        memory.store_size(result, count)
    }
}
