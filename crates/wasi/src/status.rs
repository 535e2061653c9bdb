//! A file's type, status and times, in WASI's terms.

use rustix::fs::{FileType, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
use rustix::net::{SocketType, sockopt};

use crate::clocks::{nanoseconds, timespec};
use crate::descriptors::Descriptor;
use crate::errno::{Result, flags};

const UNKNOWN: u8 = 0;
const DATAGRAM_SOCKET: u8 = 5;
const STREAM_SOCKET: u8 = 6;

/// WASI has no type for a pipe. wasi-libc defines `DT_FIFO` as that of a stream socket.
pub fn file_type(host: FileType) -> u8 {
    match host {
        FileType::Unknown => UNKNOWN,
        FileType::BlockDevice => 1,
        FileType::CharacterDevice => 2,
        FileType::Directory => 3,
        FileType::RegularFile => 4,
        FileType::Fifo | FileType::Socket => STREAM_SOCKET,
        FileType::Symlink => 7,
    }
}

/// The C library's `getsockopt` recognizes a socket by this type, so here a pipe must not be reported as one.
pub fn descriptor_type(descriptor: &Descriptor) -> Result<u8> {
    Ok(match descriptor.file_type {
        FileType::Fifo => UNKNOWN,
        FileType::Socket if sockopt::socket_type(descriptor)? == SocketType::DGRAM => DATAGRAM_SOCKET,
        other => file_type(other),
    })
}

/// WASI's `filestat`.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
pub fn filestat(stat: &Stat) -> [u64; 8] {
    [
        stat.st_dev as u64,
        stat.st_ino as u64,
        file_type(FileType::from_raw_mode(stat.st_mode)).into(),
        stat.st_nlink as u64,
        stat.st_size as u64,
        nanoseconds(Timespec { tv_sec: stat.st_atime as _, tv_nsec: stat.st_atime_nsec as _ }),
        nanoseconds(Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ }),
        nanoseconds(Timespec { tv_sec: stat.st_ctime as _, tv_nsec: stat.st_ctime_nsec as _ }),
    ]
}

/// The times that WASI's `fstflags` ask for.
pub fn timestamps(accessed: u64, modified: u64, bits: u32) -> Result<Timestamps> {
    let choose = |time, is_given, is_now| match (is_given, is_now) {
        (true, true) => Err(Errno::INVAL),
        (true, false) => Ok(timespec(time)),
        (false, true) => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
        (false, false) => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }),
    };
    let [access_given, access_now, modification_given, modification_now] = flags(bits)?;
    Ok(Timestamps {
        last_access: choose(accessed, access_given, access_now)?,
        last_modification: choose(modified, modification_given, modification_now)?,
    })
}
