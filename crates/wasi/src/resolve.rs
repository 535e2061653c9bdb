//! Finds what a path names, without leaving the directory that it starts from.
//!
//! The kernel is given one name at a time and never follows a link, so no change to the tree during a walk leads it
//! outside. `openat2` would confine a whole path, but cannot say whether it passed through a read-only folder, and
//! older kernels and some containers lack it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, openat, readlinkat, statat};
use rustix::io::Errno;

use crate::descriptors::Descriptor;
use crate::errno::{Result, ensure};

/// Linux's limits. A path's includes its NUL.
const PATH_MAX: usize = 4096;
const MOST_LINKS: u32 = 40;

/// The errno of a path that leads outside.
const ESCAPE: Errno = Errno::PERM;

#[derive(Clone, Copy, PartialEq)]
struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    fn of(stat: &Stat) -> Identity {
        Identity { device: stat.st_dev, inode: stat.st_ino }
    }
}

fn is_dots(name: &[u8]) -> bool {
    matches!(name, b"." | b"..")
}

fn open_directory(parent: BorrowedFd, name: &[u8]) -> rustix::io::Result<(OwnedFd, Identity)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let directory = openat(parent, name, flags, Mode::empty())?;
    let identity = Identity::of(&fstat(&directory)?);
    Ok((directory, identity))
}

/// The read-only preopens. They are recognized by device and inode, since a writable preopen may contain one.
#[derive(Default)]
pub struct ReadOnlyFolders {
    folders: Vec<Identity>,
    /// Those folders and all their ancestors. None may be moved, or another folder could take the path of a read-only
    /// one.
    pinned: Vec<Identity>,
}

impl ReadOnlyFolders {
    pub fn add(&mut self, folder: BorrowedFd) -> rustix::io::Result<()> {
        let mut identity = Identity::of(&fstat(folder)?);
        self.folders.push(identity);
        let mut ancestor: Option<OwnedFd> = None;
        while !self.pinned.contains(&identity) {
            self.pinned.push(identity);
            match open_directory(ancestor.as_ref().map_or(folder, AsFd::as_fd), b"..") {
                Ok(parent) => (ancestor, identity) = (Some(parent.0), parent.1),
                // No walk gets down through a directory that cannot be searched.
                Err(Errno::ACCESS) => break,
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }
}

/// Rejects a path that could not name anything beneath a directory.
pub fn check_path(path: &[u8]) -> Result {
    ensure(!path.is_empty(), Errno::NOENT)?;
    ensure(path.len() < PATH_MAX, Errno::NAMETOOLONG)?;
    ensure(!path.contains(&0), Errno::INVAL)?;
    ensure(path[0] != b'/', ESCAPE)
}

/// What to do if a path's last name is that of a symbolic link.
#[derive(Clone, Copy)]
pub enum LastLink {
    Follow,
    /// Follow it only if a slash comes after it.
    Keep,
    /// Follow it unless a slash comes after it, since then no file can be created wherever it leads.
    Create,
    /// The call makes, moves or removes the entry itself.
    Entry,
}

/// A directory on the way down.
#[derive(Clone, Copy)]
struct Level {
    identity: Identity,
    read_only: bool,
}

/// A name in a directory. Nothing need have that name yet.
pub struct Place<'a> {
    start: &'a Descriptor,
    read_only_folders: &'a ReadOnlyFolders,
    /// The directories from below `start` down to `directory`. Only the last is kept open.
    levels: Vec<Level>,
    directory: Option<OwnedFd>,
    /// It has no slash, and is `..` only below `start`.
    pub name: Vec<u8>,
    /// Always false for `.` and `..`, where a trailing slash changes nothing.
    pub ends_in_slash: bool,
    /// Of the entry itself, as the walk found it.
    status: rustix::io::Result<Stat>,
}

impl<'a> Place<'a> {
    pub fn find(
        start: &'a Descriptor,
        path: &[u8],
        last_link: LastLink,
        read_only_folders: &'a ReadOnlyFolders,
    ) -> Result<Place<'a>> {
        let (levels, name, status) = (Vec::new(), Vec::new(), Err(Errno::NOENT));
        let mut place = Place { start, read_only_folders, levels, directory: None, name, ends_in_slash: false, status };
        check_path(path)?;
        let mut path = path.to_vec();
        for _ in 0..=MOST_LINKS {
            match place.walk(&path, last_link)? {
                Some(rest) => path = rest,
                None => return Ok(place),
            }
        }
        Err(Errno::LOOP.into())
    }

    /// Walks a relative path to its end. At a symbolic link it stops, and returns the path that is still to be walked.
    fn walk(&mut self, mut path: &[u8], last_link: LastLink) -> Result<Option<Vec<u8>>> {
        loop {
            let (name, after) = path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len()));
            path = &after[after.iter().take_while(|&&byte| byte == b'/').count()..];
            let is_link = if path.is_empty() {
                self.arrive(name, !after.is_empty(), last_link)?
            } else {
                match self.enter(name) {
                    Ok(()) => continue,
                    Err(Errno::NOTDIR) => true,
                    Err(errno) => return Err(errno.into()),
                }
            };
            if !is_link {
                return Ok(None);
            }
            let target = readlinkat(self.directory(), name, Vec::new())
                .map_err(|errno| if errno == Errno::INVAL { Errno::NOTDIR } else { errno })?;
            check_path(target.as_bytes())?;
            return Ok(Some([target.as_bytes(), after].concat()));
        }
    }

    fn enter(&mut self, name: &[u8]) -> rustix::io::Result<()> {
        match name {
            b"." => {}
            b".." => {
                self.levels.pop().ok_or(ESCAPE)?;
                let (parent, identity) = open_directory(self.directory(), name)?;
                self.directory = match self.levels.last() {
                    None => None,
                    Some(level) if level.identity == identity => Some(parent),
                    // The directory has just been moved, so its parent could be anywhere.
                    Some(_) => return Err(Errno::NOENT),
                };
            }
            _ => {
                let (directory, identity) = open_directory(self.directory(), name)?;
                let read_only = self.directory_is_read_only() || self.read_only_folders.folders.contains(&identity);
                self.levels.push(Level { identity, read_only });
                self.directory = Some(directory);
            }
        }
        Ok(())
    }

    /// Takes the last name, and tells whether it is a link to follow.
    fn arrive(&mut self, mut name: &[u8], ends_in_slash: bool, last_link: LastLink) -> Result<bool> {
        if name == b".." {
            ensure(!self.levels.is_empty(), ESCAPE)?;
            // The kernel refuses to make, move or remove `..`, and does not look it up for that.
            if !matches!(last_link, LastLink::Entry) {
                self.enter(name)?;
                name = b".";
            }
        }
        (self.name, self.ends_in_slash) = (name.to_vec(), ends_in_slash && !is_dots(name));
        self.status = statat(self.directory(), name, AtFlags::SYMLINK_NOFOLLOW);
        let follows = match last_link {
            LastLink::Follow => true,
            LastLink::Keep => ends_in_slash,
            LastLink::Create => !ends_in_slash,
            LastLink::Entry => false,
        };
        Ok(follows && self.file_type() == Some(FileType::Symlink))
    }

    pub fn directory(&self) -> BorrowedFd<'_> {
        self.directory.as_ref().map_or(self.start.as_fd(), AsFd::as_fd)
    }

    /// The name with its slash. Only for the calls of [`LastLink::Entry`], since in others a slash follows a link.
    pub fn entry_name(&self) -> Vec<u8> {
        [&self.name[..], if self.ends_in_slash { b"/" } else { b"" }].concat()
    }

    /// `None` if there is no such file.
    pub fn file_type(&self) -> Option<FileType> {
        self.status.ok().map(|stat| FileType::from_raw_mode(stat.st_mode))
    }

    /// Fails if there is no such file, or if a slash follows one that is no directory.
    pub fn existing(&self) -> Result<Stat> {
        let stat = self.status?;
        ensure(!self.ends_in_slash || self.file_type() == Some(FileType::Directory), Errno::NOTDIR)?;
        Ok(stat)
    }

    pub fn directory_is_read_only(&self) -> bool {
        self.levels.last().map_or(self.start.read_only, |level| level.read_only)
    }

    pub fn is_read_only(&self) -> bool {
        self.directory_is_read_only() || self.is_among(&self.read_only_folders.folders)
    }

    pub fn is_pinned(&self) -> bool {
        !is_dots(&self.name) && self.is_among(&self.read_only_folders.pinned)
    }

    fn is_among(&self, identities: &[Identity]) -> bool {
        self.status.is_ok_and(|stat| identities.contains(&Identity::of(&stat)))
    }
}
