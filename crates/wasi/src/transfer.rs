//! Reading and writing, with no buffer of our own.
//!
//! `O_NONBLOCK` on a shared stream would reach the shell and the rest of its pipeline, and outlast the program. Go sets
//! it on all three as it starts. So there the flag is the guest's alone, and `poll` gives it its effect.

use std::io::IoSlice;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::{self, Errno, retry_on_intr};

use crate::descriptors::Descriptor;
use crate::errno::{Result, ensure};
use crate::memory::{Memory, Span};
use crate::{Context, rights};

/// What a pipe that polls as writable takes without blocking.
const PIPE_BUF: usize = 4096;

impl Descriptor {
    /// Whether the kernel could block where the guest has asked that it should not.
    fn must_poll(&self) -> bool {
        self.is_shared && self.flags.nonblocking && self.file_type != FileType::RegularFile
    }

    fn wait(&self, event: PollFlags, timeout: Option<&Timespec>) -> io::Result<bool> {
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(self, event)], timeout))? != 0)
    }

    /// Does something that needs the event, and waits for that as the guest's own flag says.
    pub fn when_ready<T>(&self, event: PollFlags, mut action: impl FnMut() -> io::Result<T>) -> Result<T> {
        ensure(!self.must_poll() || self.wait(event, Some(&Timespec::default()))?, Errno::AGAIN)?;
        loop {
            match retry_on_intr(&mut action) {
                Err(Errno::AGAIN) if !self.flags.nonblocking => self.wait(event, None)?,
                result => return Ok(result?),
            };
        }
    }

    fn write(&self, mut slices: &mut [IoSlice]) -> Result<usize> {
        if !self.must_poll() {
            return self.when_ready(PollFlags::OUT, || io::writev(self, slices));
        }
        if self.file_type == FileType::Socket {
            return self.send(slices);
        }
        // What fits in one piece is written at once, or not at all.
        let mut written = 0;
        while !slices.is_empty() && written <= i32::MAX as usize - PIPE_BUF {
            let piece = first_bytes(slices, PIPE_BUF);
            let count = match self.when_ready(PollFlags::OUT, || io::writev(self, &piece)) {
                Err(failure) if written == 0 => return Err(failure),
                Ok(0) | Err(_) => break,
                Ok(count) => count,
            };
            written += count;
            IoSlice::advance_slices(&mut slices, count);
        }
        Ok(written)
    }
}

fn first_bytes<'a>(slices: &'a [IoSlice], mut room: usize) -> Vec<IoSlice<'a>> {
    let take = |slice: &'a IoSlice| {
        let count = slice.len().min(room);
        room -= count;
        (count != 0).then(|| IoSlice::new(&slice[..count]))
    };
    slices.iter().map_while(take).collect()
}

impl Context {
    pub(crate) fn fd_read(&mut self, memory: &mut Memory, fd: u32, list: Span, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_READ)?;
        ensure(file.reads, Errno::BADF)?;
        let count = match memory.buffers(list)? {
            buffers if buffers.is_empty() => io::read(file, &mut [0; 0])?,
            buffers => memory.scatter(buffers, |slices| file.when_ready(PollFlags::IN, || io::readv(file, slices)))?,
        };
        memory.store_size(result, count)
    }

    pub(crate) fn fd_pread(&mut self, memory: &mut Memory, fd: u32, list: Span, offset: u64, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_READ | rights::FD_SEEK)?;
        // The kernel knows the mode, unless the file was opened neither to read nor to write.
        ensure(file.reads || file.writes, Errno::BADF)?;
        let buffers = memory.buffers(list)?;
        let count = memory.scatter(buffers, |slices| Ok(retry_on_intr(|| io::preadv(file, slices, offset))?))?;
        memory.store_size(result, count)
    }

    pub(crate) fn fd_write(&mut self, memory: &mut Memory, fd: u32, list: Span, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_WRITE)?;
        ensure(file.writes, Errno::BADF)?;
        let count = file.write(&mut memory.gather(memory.buffers(list)?))?;
        memory.store_size(result, count)
    }

    pub(crate) fn fd_pwrite(&mut self, memory: &mut Memory, fd: u32, list: Span, offset: u64, result: u32) -> Result {
        let file = self.descriptors.get(fd, rights::FD_WRITE | rights::FD_SEEK)?;
        let slices = memory.gather(memory.buffers(list)?);
        let count = retry_on_intr(|| io::pwritev(file, &slices, offset))?;
        memory.store_size(result, count)
    }
}
