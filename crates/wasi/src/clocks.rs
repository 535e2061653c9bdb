//! The four clocks, in nanoseconds.

use rustix::io::Errno;
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::Context;
use crate::errno::Result;
use crate::memory::Memory;

const SECOND: u64 = 1_000_000_000;

/// A time that WASI cannot express, before 1970 or after 2554, becomes the nearest that it can.
pub fn nanoseconds(time: Timespec) -> u64 {
    let exact = i128::from(time.tv_sec) * i128::from(SECOND) + i128::from(time.tv_nsec);
    exact.clamp(0, u64::MAX.into()) as u64
}

pub fn timespec(nanoseconds: u64) -> Timespec {
    Timespec { tv_sec: (nanoseconds / SECOND) as _, tv_nsec: (nanoseconds % SECOND) as _ }
}

pub fn clock_id(id: u32) -> rustix::io::Result<ClockId> {
    let clocks = [ClockId::Realtime, ClockId::Monotonic, ClockId::ProcessCPUTime, ClockId::ThreadCPUTime];
    clocks.get(id as usize).copied().ok_or(Errno::INVAL)
}

pub struct Clocks {
    /// The CPU time that the process used before the program started, for example to compile it.
    earlier_process_time: u64,
}

impl Clocks {
    pub fn start() -> Clocks {
        Clocks { earlier_process_time: nanoseconds(clock_gettime(ClockId::ProcessCPUTime)) }
    }

    pub fn now(&self, clock: ClockId) -> u64 {
        let origin = if clock == ClockId::ProcessCPUTime { self.earlier_process_time } else { 0 };
        nanoseconds(clock_gettime(clock)).saturating_sub(origin)
    }
}

impl Context {
    pub(crate) fn clock_res_get(&mut self, memory: &mut Memory, id: u32, result: u32) -> Result {
        memory.store_words(result, [nanoseconds(clock_getres(clock_id(id)?))])
    }

    pub(crate) fn clock_time_get(&mut self, memory: &mut Memory, id: u32, _precision: u64, result: u32) -> Result {
        memory.store_words(result, [self.clocks.now(clock_id(id)?)])
    }
}
