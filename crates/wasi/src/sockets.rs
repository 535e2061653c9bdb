//! The functions on sockets. Preview 1 cannot make one, so each is a standard stream or was accepted from one.

use std::io::IoSlice;

use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvFlags, ReturnFlags, SendFlags, Shutdown, SocketFlags, sockopt};

use crate::descriptors::{Descriptor, Flags};
use crate::errno::{Result, ensure, flags};
use crate::memory::{Memory, Span};
use crate::{Context, rights};

impl Descriptor {
    pub fn send(&self, slices: &[IoSlice]) -> Result<usize> {
        let mut flags = SendFlags::NOSIGNAL;
        flags.set(SendFlags::DONTWAIT, self.flags.nonblocking);
        let send = || net::sendmsg(self, slices, &mut Default::default(), flags);
        // A socket may take bytes though it does not poll as writable.
        if self.flags.nonblocking { Ok(retry_on_intr(send)?) } else { self.when_ready(PollFlags::OUT, send) }
    }
}

impl Context {
    fn socket(&self, fd: u32, rights: u64) -> Result<&Descriptor> {
        ensure(self.descriptors.get(fd, rights::NONE)?.file_type == FileType::Socket, Errno::NOTSOCK)?;
        self.descriptors.get(fd, rights)
    }

    pub(crate) fn sock_accept(&mut self, memory: &mut Memory, fd: u32, bits: u32, result: u32) -> Result {
        let listener = self.socket(fd, rights::SOCK_ACCEPT)?;
        let Flags { append: false, nonblocking, synchronized: [false, false, false] } = Flags::from_bits(bits)? else {
            return Err(Errno::INVAL.into());
        };
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, nonblocking);
        let accept = || net::accept_with(listener, flags);
        // One that does not listen fails at once, and with the kernel's own errno.
        let listens = sockopt::socket_acceptconn(listener)?;
        let socket = if listens { listener.when_ready(PollFlags::IN, accept)? } else { accept()? };
        let fd = self.descriptors.insert(Descriptor::opened(socket, false)?);
        memory.store(result, &fd.to_le_bytes())
    }

    pub(crate) fn sock_recv(
        &mut self,
        memory: &mut Memory,
        fd: u32,
        list: Span,
        bits: u32,
        result: u32,
        result_flags: u32,
    ) -> Result {
        let socket = self.socket(fd, rights::FD_READ)?;
        let [peek, wait_for_all] = flags(bits)?;
        let mut flags = RecvFlags::empty();
        flags.set(RecvFlags::PEEK, peek);
        flags.set(RecvFlags::WAITALL, wait_for_all);
        flags.set(RecvFlags::DONTWAIT, socket.flags.nonblocking);
        let mut is_truncated = false;
        let count = memory.scatter(memory.buffers(list)?, |slices| {
            let receive = || net::recvmsg(socket, slices, &mut Default::default(), flags);
            let message = socket.when_ready(PollFlags::IN, receive)?;
            is_truncated = message.flags.contains(ReturnFlags::TRUNC);
            Ok(message.bytes)
        })?;
        memory.store_size(result, count)?;
        memory.store(result_flags, &u16::from(is_truncated).to_le_bytes())
    }

    pub(crate) fn sock_send(&mut self, memory: &mut Memory, fd: u32, list: Span, bits: u32, result: u32) -> Result {
        let socket = self.socket(fd, rights::FD_WRITE)?;
        let [] = flags(bits)?;
        let count = socket.send(&memory.gather(memory.buffers(list)?))?;
        memory.store_size(result, count)
    }

    pub(crate) fn sock_shutdown(&mut self, _: &mut Memory, fd: u32, bits: u32) -> Result {
        let socket = self.socket(fd, rights::SOCK_SHUTDOWN)?;
        let how = match flags(bits)? {
            [true, false] => Shutdown::Read,
            [false, true] => Shutdown::Write,
            [true, true] => Shutdown::Both,
            [false, false] => return Err(Errno::INVAL.into()),
        };
        Ok(net::shutdown(socket, how)?)
    }
}
