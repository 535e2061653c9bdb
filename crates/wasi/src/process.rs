//! What a program has as a process: arguments, variables, random bytes, and its end.

use std::ffi::CString;

use rustix::io::{Errno, retry_on_intr};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::errno::{Failure, Result};
use crate::memory::{Memory, Span};
use crate::{Context, Stop};

fn store_sizes(memory: &mut Memory, strings: &[CString], count: u32, bytes: u32) -> Result {
    memory.store_size(count, strings.len())?;
    memory.store_size(bytes, strings.iter().map(|string| string.as_bytes_with_nul().len()).sum())
}

fn store_strings(memory: &mut Memory, strings: &[CString], pointers: u32, text: u32) -> Result {
    let (mut addresses, mut bytes) = (Vec::new(), Vec::new());
    for string in strings {
        // An address wraps only if the text does not fit in memory.
        addresses.extend(text.wrapping_add(bytes.len() as u32).to_le_bytes());
        bytes.extend(string.as_bytes_with_nul());
    }
    memory.store(text, &bytes)?;
    memory.store(pointers, &addresses)
}

impl Context {
    pub(crate) fn args_sizes_get(&mut self, memory: &mut Memory, count: u32, bytes: u32) -> Result {
        store_sizes(memory, &self.arguments, count, bytes)
    }

    pub(crate) fn args_get(&mut self, memory: &mut Memory, pointers: u32, text: u32) -> Result {
        store_strings(memory, &self.arguments, pointers, text)
    }

    pub(crate) fn environ_sizes_get(&mut self, memory: &mut Memory, count: u32, bytes: u32) -> Result {
        store_sizes(memory, &self.environment, count, bytes)
    }

    pub(crate) fn environ_get(&mut self, memory: &mut Memory, pointers: u32, text: u32) -> Result {
        store_strings(memory, &self.environment, pointers, text)
    }

    pub(crate) fn random_get(&mut self, memory: &mut Memory, buffer: Span) -> Result {
        let mut rest = memory.bytes_mut(buffer)?;
        while !rest.is_empty() {
            let filled = retry_on_intr(|| getrandom(&mut *rest, GetRandomFlags::empty()))?;
            rest = &mut rest[filled..];
        }
        Ok(())
    }

    pub(crate) fn sched_yield(&mut self, _: &mut Memory) -> Result {
        std::thread::yield_now();
        Ok(())
    }

    pub(crate) fn proc_exit(&mut self, _: &mut Memory, status: u32) -> Result {
        Err(Failure::Stop(Stop::Exited(status)))
    }

    /// Takes the signal's default action on the guest alone. From 16 on, Linux's number is one more than WASI's.
    pub(crate) fn proc_raise(&mut self, memory: &mut Memory, signal: u32) -> Result {
        match signal {
            // None, and those that are ignored: PIPE, CHLD, CONT, URG and WINCH.
            0 | 13 | 16 | 17 | 22 | 27 => Ok(()),
            // STOP, TSTP, TTIN and TTOU. Nothing could continue the guest.
            18..=21 => Err(Errno::NOTSUP.into()),
            1..=30 => self.proc_exit(memory, 128 + signal + u32::from(signal >= 16)),
            _ => Err(Errno::INVAL.into()),
        }
    }
}
