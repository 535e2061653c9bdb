//! The functions on paths. A read-only folder gives the errors of a read-only mount.

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use crate::descriptors::{Descriptor, Flags};
use crate::errno::{Failure, Result, ensure, flags};
use crate::memory::{Memory, Span};
use crate::resolve::{LastLink, Place, check_path};
use crate::{Context, rights, status};

/// From WASI's `lookupflags`.
fn last_link(bits: u32) -> Result<LastLink> {
    flags(bits).map(|[follows]| if follows { LastLink::Follow } else { LastLink::Keep })
}

/// Reports an existing name before a read-only folder, since `mkdir -p` relies on that order.
fn check_creation(place: &Place) -> Result {
    ensure(!place.directory_is_read_only(), if place.file_type().is_some() { Errno::EXIST } else { Errno::ROFS })
}

impl Context {
    fn find(&self, fd: u32, rights: u64, path: &[u8], last_link: LastLink) -> Result<Place<'_>> {
        Place::find(self.descriptors.directory(fd, rights)?, path, last_link, &self.read_only_folders)
    }

    /// The rights that are asked for only choose between reading and writing. Toolchains do not agree on the rest.
    #[expect(clippy::too_many_arguments, reason = "WASI sets them")]
    pub(crate) fn path_open(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        lookup_bits: u32,
        path: Span,
        open_bits: u32,
        asked_rights: u64,
        _asked_inherited_rights: u64,
        descriptor_bits: u32,
        result: u32,
    ) -> Result {
        let start = self.descriptors.directory(fd, rights::PATH_OPEN)?;
        let [creates, wants_directory, is_exclusive, truncates] = flags(open_bits)?;
        let (descriptor_flags, last_link) = (Flags::from_bits(descriptor_bits)?, last_link(lookup_bits)?);
        let reads = asked_rights & (rights::FD_READ | rights::FD_READDIR) != 0;
        let writes = asked_rights & (rights::FD_WRITE | rights::FD_ALLOCATE) != 0;
        ensure(!(creates && wants_directory), Errno::INVAL)?;
        start.require(if creates { rights::PATH_CREATE_FILE } else { rights::NONE })?;
        start.require(if truncates { rights::PATH_FILESTAT_SET_SIZE } else { rights::NONE })?;
        let granted = start.inherited_rights;
        if writes && granted & rights::FD_WRITE == 0 {
            return Err(Failure::NotCapable);
        }

        let last_link = match last_link {
            LastLink::Follow if creates && !is_exclusive => LastLink::Create,
            _ if creates => LastLink::Entry,
            _ => last_link,
        };
        let place = Place::find(start, memory.bytes(path)?, last_link, &self.read_only_folders)?;
        if place.ends_in_slash {
            ensure(!creates, Errno::ISDIR)?;
            place.existing()?;
        }
        let read_only = place.is_read_only();
        if read_only {
            check_read_only_open(&place, creates, is_exclusive, wants_directory, writes || truncates)?;
        }

        let mut mode = OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        mode.set(if reads { OFlags::RDWR } else { OFlags::WRONLY }, writes);
        mode.set(OFlags::CREATE, creates && !read_only);
        mode.set(OFlags::DIRECTORY, wants_directory || place.ends_in_slash);
        mode.set(OFlags::EXCL, is_exclusive);
        mode.set(OFlags::TRUNC, truncates);
        mode.set(OFlags::APPEND, descriptor_flags.append);
        mode.set(OFlags::NONBLOCK, descriptor_flags.nonblocking);
        mode.set(OFlags::SYNC, descriptor_flags.synchronized.contains(&true));
        let file = retry_on_intr(|| fs::openat(place.directory(), &place.name, mode, Mode::from_raw_mode(0o666)))?;

        let mut descriptor = Descriptor::opened(file, read_only)?;
        (descriptor.flags, descriptor.reads) = (descriptor_flags, reads);
        (descriptor.rights, descriptor.inherited_rights) = (granted, granted);
        memory.store(result, &self.descriptors.insert(descriptor).to_le_bytes())
    }

    pub(crate) fn path_filestat_get(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        lookup_bits: u32,
        path: Span,
        result: u32,
    ) -> Result {
        let place = self.find(fd, rights::PATH_FILESTAT_GET, memory.bytes(path)?, last_link(lookup_bits)?)?;
        memory.store_words(result, status::filestat(&place.existing()?))
    }

    #[expect(clippy::too_many_arguments, reason = "WASI sets them")]
    pub(crate) fn path_filestat_set_times(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        lookup_bits: u32,
        path: Span,
        accessed: u64,
        modified: u64,
        time_bits: u32,
    ) -> Result {
        let place = self.find(fd, rights::PATH_FILESTAT_SET_TIMES, memory.bytes(path)?, last_link(lookup_bits)?)?;
        let times = status::timestamps(accessed, modified, time_bits)?;
        place.existing()?;
        ensure(!place.is_read_only(), Errno::ROFS)?;
        Ok(fs::utimensat(place.directory(), &place.name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(crate) fn path_readlink(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        path: Span,
        buffer: Span,
        result: u32,
    ) -> Result {
        let place = self.find(fd, rights::PATH_READLINK, memory.bytes(path)?, LastLink::Keep)?;
        ensure(buffer.length != 0, Errno::INVAL)?;
        place.existing()?;
        let count = fs::readlinkat_raw(place.directory(), &place.name, memory.bytes_mut(buffer)?)?;
        memory.store_size(result, count)
    }

    pub(crate) fn path_create_directory(&mut self, memory: &mut Memory, fd: u32, path: Span) -> Result {
        let place = self.find(fd, rights::PATH_CREATE_DIRECTORY, memory.bytes(path)?, LastLink::Entry)?;
        check_creation(&place)?;
        Ok(fs::mkdirat(place.directory(), place.entry_name(), Mode::from_raw_mode(0o777))?)
    }

    /// An absolute target is refused: the guest could not follow it, and the host would take it for a path of its own.
    pub(crate) fn path_symlink(&mut self, memory: &mut Memory, target: Span, fd: u32, path: Span) -> Result {
        let place = self.find(fd, rights::PATH_SYMLINK, memory.bytes(path)?, LastLink::Entry)?;
        let target = memory.bytes(target)?;
        check_path(target)?;
        check_creation(&place)?;
        Ok(fs::symlinkat(target, place.directory(), place.entry_name())?)
    }

    pub(crate) fn path_link(
        &mut self,
        memory: &mut Memory,
        old_fd: u32,
        lookup_bits: u32,
        old_path: Span,
        new_fd: u32,
        new_path: Span,
    ) -> Result {
        let old = self.find(old_fd, rights::PATH_LINK_SOURCE, memory.bytes(old_path)?, last_link(lookup_bits)?)?;
        old.existing()?;
        let new = self.find(new_fd, rights::PATH_LINK_TARGET, memory.bytes(new_path)?, LastLink::Entry)?;
        check_creation(&new)?;
        ensure(!old.is_read_only(), Errno::XDEV)?;
        Ok(fs::linkat(old.directory(), &old.name, new.directory(), new.entry_name(), AtFlags::empty())?)
    }

    pub(crate) fn path_rename(
        &mut self,
        memory: &mut Memory,
        old_fd: u32,
        old_path: Span,
        new_fd: u32,
        new_path: Span,
    ) -> Result {
        let old = self.find(old_fd, rights::PATH_RENAME_SOURCE, memory.bytes(old_path)?, LastLink::Entry)?;
        let new = self.find(new_fd, rights::PATH_RENAME_TARGET, memory.bytes(new_path)?, LastLink::Entry)?;
        ensure(old.directory_is_read_only() == new.directory_is_read_only(), Errno::XDEV)?;
        ensure(!old.directory_is_read_only(), Errno::ROFS)?;
        ensure(!old.is_pinned() && !new.is_pinned(), Errno::BUSY)?;
        Ok(fs::renameat(old.directory(), old.entry_name(), new.directory(), new.entry_name())?)
    }

    pub(crate) fn path_remove_directory(&mut self, memory: &mut Memory, fd: u32, path: Span) -> Result {
        let place = self.find(fd, rights::PATH_REMOVE_DIRECTORY, memory.bytes(path)?, LastLink::Entry)?;
        ensure(!place.directory_is_read_only(), Errno::ROFS)?;
        ensure(!place.is_pinned(), Errno::BUSY)?;
        Ok(fs::unlinkat(place.directory(), place.entry_name(), AtFlags::REMOVEDIR)?)
    }

    pub(crate) fn path_unlink_file(&mut self, memory: &mut Memory, fd: u32, path: Span) -> Result {
        let place = self.find(fd, rights::PATH_UNLINK_FILE, memory.bytes(path)?, LastLink::Entry)?;
        ensure(!place.directory_is_read_only(), Errno::ROFS)?;
        Ok(fs::unlinkat(place.directory(), place.entry_name(), AtFlags::empty())?)
    }
}

/// Allows an `open` in a read-only folder only if it changes nothing once `O_CREAT` is removed.
fn check_read_only_open(
    place: &Place,
    creates: bool,
    is_exclusive: bool,
    wants_directory: bool,
    changes: bool,
) -> Result {
    match place.file_type() {
        None if creates => Err(Errno::ROFS.into()),
        None => place.existing().map(drop),
        Some(_) if creates && is_exclusive => Err(Errno::EXIST.into()),
        Some(FileType::Directory) => ensure(!creates && !changes, Errno::ISDIR),
        Some(_) if wants_directory => Err(Errno::NOTDIR.into()),
        Some(FileType::Symlink) => Err(Errno::LOOP.into()),
        Some(_) => ensure(!changes, Errno::ROFS),
    }
}
