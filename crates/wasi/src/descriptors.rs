//! The table of descriptors, and the functions on a descriptor's number, flags and rights.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::Errno;

use crate::errno::{Failure, Result, ensure, flags};
use crate::listing::Listing;
use crate::memory::{Memory, Span};
use crate::{Context, Stream, rights, status};

/// WASI's `fdflags`.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub append: bool,
    pub nonblocking: bool,
    /// `dsync`, `rsync` and `sync`.
    pub synchronized: [bool; 3],
}

impl Flags {
    pub fn from_bits(bits: u32) -> Result<Flags> {
        let [append, dsync, nonblocking, rsync, sync] = flags(bits)?;
        Ok(Flags { append, nonblocking, synchronized: [dsync, rsync, sync] })
    }

    fn bits(self) -> u64 {
        let Flags { append, nonblocking, synchronized: [dsync, rsync, sync] } = self;
        [append, dsync, nonblocking, rsync, sync].into_iter().rfold(0, |bits, flag| bits << 1 | u64::from(flag))
    }
}

pub struct Descriptor {
    host: Box<dyn AsFd + Send>,
    pub file_type: FileType,
    pub flags: Flags,
    /// Whether it is one of the host's own streams, whose flags other processes see.
    pub is_shared: bool,
    pub reads: bool,
    pub writes: bool,
    /// Whether neither the file nor anything beneath it may change.
    pub read_only: bool,
    /// Every right that the guest has not dropped. An operation that does not suit the file is left for the kernel to
    /// refuse, so that the errno is POSIX's.
    pub rights: u64,
    pub inherited_rights: u64,
    pub preopened_at: Option<String>,
    pub listing: Option<Listing>,
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.host.as_fd()
    }
}

impl Descriptor {
    fn new(host: Box<dyn AsFd + Send>) -> rustix::io::Result<Descriptor> {
        let mode = fcntl_getfl(&host)?;
        let synchronized = [false, false, mode.contains(OFlags::SYNC)];
        let (append, nonblocking) = (mode.contains(OFlags::APPEND), mode.contains(OFlags::NONBLOCK));
        Ok(Descriptor {
            file_type: FileType::from_raw_mode(fstat(&host)?.st_mode),
            host,
            flags: Flags { append, nonblocking, synchronized },
            is_shared: false,
            reads: !mode.contains(OFlags::WRONLY),
            writes: mode.intersects(OFlags::WRONLY | OFlags::RDWR),
            read_only: false,
            rights: rights::ALL,
            inherited_rights: rights::ALL,
            preopened_at: None,
            listing: None,
        })
    }

    /// Wraps a standard stream, with only the rights that it was opened for. The guest cannot set the times of a file
    /// that is only read, or open files in a stream that is a folder.
    pub fn stream(stream: Stream) -> rustix::io::Result<Descriptor> {
        let descriptor = Descriptor::new(stream)?;
        Ok(Descriptor {
            is_shared: true,
            read_only: !descriptor.writes,
            rights: rights::ALL & !rights::OF_DIRECTORIES,
            inherited_rights: rights::NONE,
            ..descriptor
        })
    }

    pub fn opened(file: OwnedFd, read_only: bool) -> rustix::io::Result<Descriptor> {
        if read_only {
            // Only a file's owner can keep reads from setting its time of access.
            match fcntl_setfl(&file, fcntl_getfl(&file)? | OFlags::NOATIME) {
                Ok(()) | Err(Errno::PERM) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(Descriptor { read_only, ..Descriptor::new(Box::new(file))? })
    }

    pub fn require(&self, rights: u64) -> Result {
        if self.rights & rights == rights { Ok(()) } else { Err(Failure::NotCapable) }
    }

    /// The C library infers the access mode from these, and `isatty` from the lack of a right to seek.
    fn reported_rights(&self) -> u64 {
        let is_directory = self.file_type == FileType::Directory;
        let is_terminal = self.file_type == FileType::CharacterDevice && self.as_fd().is_terminal();
        let is_sequential = is_terminal || matches!(self.file_type, FileType::Fifo | FileType::Socket);
        let unsuited = [
            (!self.reads || is_directory, rights::FD_READ),
            (!self.writes, rights::OF_WRITERS),
            (is_sequential, rights::FD_SEEK | rights::FD_TELL),
            (!is_directory, rights::OF_DIRECTORIES),
            (self.file_type != FileType::Socket, rights::OF_SOCKETS),
        ];
        unsuited.iter().filter(|(applies, _)| *applies).fold(self.rights, |rights, (_, lost)| rights & !lost)
    }

    /// The C library's `access` looks here for the right to write, so a read-only folder hides it. Its `open` asks only
    /// for rights that it finds here, so the right to allocate is kept: `path_open` recognizes an open for writing by
    /// it.
    fn reported_inherited_rights(&self) -> u64 {
        match self.file_type {
            FileType::Directory if self.read_only => self.inherited_rights & !rights::FD_WRITE,
            FileType::Directory => self.inherited_rights,
            _ => rights::NONE,
        }
    }
}

#[derive(Default)]
pub struct Table {
    slots: Vec<Option<Descriptor>>,
    free: BTreeSet<u32>,
}

impl Table {
    /// Gives the lowest number that is free, as POSIX does.
    pub fn insert(&mut self, descriptor: Descriptor) -> u32 {
        let fd = self.free.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[fd as usize] = Some(descriptor);
        fd
    }

    fn remove(&mut self, fd: u32) -> Result<Descriptor> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BADF)?;
        self.free.insert(fd);
        Ok(descriptor)
    }

    pub fn get(&self, fd: u32, rights: u64) -> Result<&Descriptor> {
        let descriptor = self.slots.get(fd as usize).and_then(Option::as_ref).ok_or(Errno::BADF)?;
        descriptor.require(rights).map(|()| descriptor)
    }

    pub fn get_mut(&mut self, fd: u32, rights: u64) -> Result<&mut Descriptor> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BADF)?;
        descriptor.require(rights).map(|()| descriptor)
    }

    pub fn directory(&self, fd: u32, rights: u64) -> Result<&Descriptor> {
        ensure(self.get(fd, rights::NONE)?.file_type == FileType::Directory, Errno::NOTDIR)?;
        self.get(fd, rights)
    }

    fn preopened_at(&self, fd: u32) -> Result<&str> {
        Ok(self.get(fd, rights::NONE)?.preopened_at.as_deref().ok_or(Errno::BADF)?)
    }
}

impl Context {
    pub(crate) fn fd_close(&mut self, _: &mut Memory, fd: u32) -> Result {
        self.descriptors.remove(fd).map(drop)
    }

    pub(crate) fn fd_renumber(&mut self, _: &mut Memory, from: u32, to: u32) -> Result {
        self.descriptors.get(to, rights::NONE)?;
        if from != to {
            self.descriptors.slots[to as usize] = Some(self.descriptors.remove(from)?);
        }
        Ok(())
    }

    pub(crate) fn fd_fdstat_get(&mut self, memory: &mut Memory, fd: u32, result: u32) -> Result {
        let descriptor = self.descriptors.get(fd, rights::NONE)?;
        let head = u64::from(status::descriptor_type(descriptor)?) | descriptor.flags.bits() << 16;
        memory.store_words(result, [head, descriptor.reported_rights(), descriptor.reported_inherited_rights()])
    }

    /// As on Linux, whether a file is synchronized is settled when it is opened.
    pub(crate) fn fd_fdstat_set_flags(&mut self, _: &mut Memory, fd: u32, bits: u32) -> Result {
        let descriptor = self.descriptors.get_mut(fd, rights::FD_FDSTAT_SET_FLAGS)?;
        let Flags { append, nonblocking, .. } = Flags::from_bits(bits)?;
        let mut mode = fcntl_getfl(&descriptor)?;
        mode.set(OFlags::APPEND, append);
        if !descriptor.is_shared {
            mode.set(OFlags::NONBLOCK, nonblocking);
        }
        fcntl_setfl(&descriptor, mode)?;
        descriptor.flags = Flags { append, nonblocking, ..descriptor.flags };
        Ok(())
    }

    pub(crate) fn fd_fdstat_set_rights(&mut self, _: &mut Memory, fd: u32, own: u64, inherited: u64) -> Result {
        let descriptor = self.descriptors.get_mut(fd, rights::NONE)?;
        let (had_own, had_inherited) = (descriptor.reported_rights(), descriptor.reported_inherited_rights());
        if own & !had_own != 0 || inherited & !had_inherited != 0 {
            return Err(Failure::NotCapable);
        }
        descriptor.rights &= own | !had_own;
        descriptor.inherited_rights &= inherited | !had_inherited;
        Ok(())
    }

    pub(crate) fn fd_prestat_get(&mut self, memory: &mut Memory, fd: u32, result: u32) -> Result {
        memory.store_words(result, [(self.descriptors.preopened_at(fd)?.len() as u64) << 32])
    }

    pub(crate) fn fd_prestat_dir_name(&mut self, memory: &mut Memory, fd: u32, buffer: Span) -> Result {
        let name = self.descriptors.preopened_at(fd)?.as_bytes();
        memory.bytes_mut(buffer)?.get_mut(..name.len()).ok_or(Errno::NAMETOOLONG)?.copy_from_slice(name);
        Ok(())
    }
}
