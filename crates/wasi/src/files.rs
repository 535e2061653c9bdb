//! The functions on an open file that move no data.

use std::num::NonZeroU64;

use rustix::fs::{self, Advice, FallocateFlags, SeekFrom};
use rustix::io::{Errno, retry_on_intr};

use crate::errno::{Result, ensure};
use crate::memory::Memory;
use crate::{Context, rights, status};

impl Context {
    pub(crate) fn fd_advise(&mut self, _: &mut Memory, fd: u32, offset: u64, length: u64, advice: u32) -> Result {
        use Advice::{DontNeed, NoReuse, Normal, Random, Sequential, WillNeed};
        let file = self.descriptors.get(fd, rights::FD_ADVISE)?;
        let advice =
            *[Normal, Sequential, Random, WillNeed, DontNeed, NoReuse].get(advice as usize).ok_or(Errno::INVAL)?;
        Ok(fs::fadvise(file, offset, NonZeroU64::new(length), advice)?)
    }

    pub(crate) fn fd_allocate(&mut self, _: &mut Memory, fd: u32, offset: u64, length: u64) -> Result {
        let file = self.descriptors.get(fd, rights::FD_ALLOCATE)?;
        Ok(retry_on_intr(|| fs::fallocate(file, FallocateFlags::empty(), offset, length))?)
    }

    pub(crate) fn fd_datasync(&mut self, _: &mut Memory, fd: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_DATASYNC)?;
        Ok(retry_on_intr(|| fs::fdatasync(file))?)
    }

    pub(crate) fn fd_sync(&mut self, _: &mut Memory, fd: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_SYNC)?;
        Ok(retry_on_intr(|| fs::fsync(file))?)
    }

    pub(crate) fn fd_filestat_get(&mut self, memory: &mut Memory, fd: u32, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_FILESTAT_GET)?;
        let mut filestat = status::filestat(&fs::fstat(file)?);
        if file.file_type == fs::FileType::Socket {
            filestat[2] = status::descriptor_type(file)?.into();
        }
        memory.store_words(result, filestat)
    }

    pub(crate) fn fd_filestat_set_size(&mut self, _: &mut Memory, fd: u32, size: u64) -> Result {
        let file = self.descriptors.get(fd, rights::FD_FILESTAT_SET_SIZE)?;
        Ok(retry_on_intr(|| fs::ftruncate(file, size))?)
    }

    pub(crate) fn fd_filestat_set_times(
        &mut self,
        _: &mut Memory,
        fd: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Result {
        let file = self.descriptors.get(fd, rights::FD_FILESTAT_SET_TIMES)?;
        let times = status::timestamps(accessed, modified, flags)?;
        ensure(!file.read_only, Errno::ROFS)?;
        Ok(fs::futimens(file, &times)?)
    }

    pub(crate) fn fd_seek(&mut self, memory: &mut Memory, fd: u32, offset: u64, whence: u32, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::NONE)?;
        let position = match whence {
            0 => SeekFrom::Start(offset),
            1 => SeekFrom::Current(offset.cast_signed()),
            2 => SeekFrom::End(offset.cast_signed()),
            _ => return Err(Errno::INVAL.into()),
        };
        // A seek by zero only reads the position, so the right to tell is enough for it.
        if position != SeekFrom::Current(0) || file.rights & rights::FD_TELL == 0 {
            file.require(rights::FD_SEEK)?;
        }
        memory.store_words(result, [fs::seek(file, position)?])
    }

    pub(crate) fn fd_tell(&mut self, memory: &mut Memory, fd: u32, result: u32) -> Result {
        self.fd_seek(memory, fd, 0, 1, result)
    }
}
