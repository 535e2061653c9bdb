//! Waiting for clocks and descriptors.

use std::collections::BTreeMap;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat, tell};
use rustix::io::{Errno, ioctl_fionread};
use rustix::time::ClockId;

use crate::clocks::{clock_id, timespec};
use crate::descriptors::Descriptor;
use crate::errno::{self, Failure, Result, ensure, flags};
use crate::memory::{Memory, Span};
use crate::{Context, rights};

/// Bounds what one call allocates.
const MOST_SUBSCRIPTIONS: u32 = 1 << 17;

/// The time of day can be set during a wait, so it is read again after so many nanoseconds.
const LONGEST_WAIT_FOR_DATE: u64 = 1_000_000_000;

struct Subscription {
    user_data: u64,
    tag: u8,
    awaited: Awaited,
}

enum Awaited {
    Time {
        clock: ClockId,
        deadline: u64,
    },
    Descriptor {
        fd: u32,
        event: PollFlags,
    },
    /// The subscription is wrong. That is an event of its own, with this errno.
    Nothing(u16),
}

/// The fields of an `event` that say what happened.
#[derive(Default)]
struct Outcome {
    errno: u16,
    bytes: u64,
    has_hung_up: bool,
}

impl Context {
    pub(crate) fn poll_oneoff(
        &mut self,
        memory: &mut Memory,
        input: u32,
        output: u32,
        count: u32,
        result: u32,
    ) -> Result {
        ensure((1..=MOST_SUBSCRIPTIONS).contains(&count), Errno::INVAL)?;
        let records = memory.records(Span { address: input, length: count })?;
        let subscriptions = records.iter().map(|record| self.subscription(record)).collect::<Result<Vec<_>>>()?;
        let slots = memory.records::<32>(Span { address: output, length: count })?;
        let mut filled = 0;
        while filled == 0 {
            let ready = self.wait(&subscriptions)?;
            for Subscription { user_data, tag, awaited } in &subscriptions {
                let outcome = match *awaited {
                    Awaited::Time { clock, deadline } => (self.clocks.now(clock) >= deadline).then(Outcome::default),
                    Awaited::Descriptor { fd, event } => {
                        readiness(self.descriptors.get(fd, rights::NONE)?, event, ready[&fd])
                    }
                    Awaited::Nothing(errno) => Some(Outcome { errno, ..Outcome::default() }),
                };
                if let Some(Outcome { errno, bytes, has_hung_up }) = outcome {
                    let words = [*user_data, u64::from(errno) | u64::from(*tag) << 16, bytes, has_hung_up.into()];
                    slots[filled].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
                    filled += 1;
                }
            }
        }
        memory.store_size(result, filled)
    }

    fn subscription(&self, record: &[u8; 48]) -> Result<Subscription> {
        let word = |index: usize| u64::from_le_bytes(record.as_chunks().0[index]);
        let (tag, subject) = (word(1) as u8, word(2) as u32);
        let descriptor = |right, event| {
            let rights = right | rights::POLL_FD_READWRITE;
            self.descriptors.get(subject, rights).map(|_| Awaited::Descriptor { fd: subject, event })
        };
        let awaited = match tag {
            0 => self.time(subject, word(3), word(5) as u16),
            1 => descriptor(rights::FD_READ, PollFlags::IN),
            2 => descriptor(rights::FD_WRITE, PollFlags::OUT),
            _ => return Err(Errno::INVAL.into()),
        };
        let awaited = awaited.or_else(|failure| failure.code().map(Awaited::Nothing)).map_err(Failure::Stop)?;
        Ok(Subscription { user_data: word(0), tag, awaited })
    }

    fn time(&self, id: u32, timeout: u64, bits: u16) -> Result<Awaited> {
        let (clock, [is_absolute]) = (clock_id(id)?, flags(bits.into())?);
        // A delay does not change when the time of day is set.
        let clock = if clock == ClockId::Realtime && !is_absolute { ClockId::Monotonic } else { clock };
        let now = self.clocks.now(clock);
        let deadline = if is_absolute { timeout } else { now.saturating_add(timeout) };
        // A guest that waits takes no processor time.
        ensure(matches!(clock, ClockId::Realtime | ClockId::Monotonic) || deadline <= now, Errno::NOTSUP)?;
        Ok(Awaited::Time { clock, deadline })
    }

    /// Waits until something may have happened, and gives the events of each descriptor.
    fn wait(&self, subscriptions: &[Subscription]) -> Result<BTreeMap<u32, PollFlags>> {
        let (mut events, mut timeout) = (BTreeMap::new(), u64::MAX);
        for subscription in subscriptions {
            match subscription.awaited {
                Awaited::Time { clock, deadline } => {
                    let longest = if clock == ClockId::Realtime { LONGEST_WAIT_FOR_DATE } else { u64::MAX };
                    timeout = timeout.min(deadline.saturating_sub(self.clocks.now(clock))).min(longest);
                }
                Awaited::Descriptor { fd, event } => *events.entry(fd).or_insert(event) |= event,
                Awaited::Nothing(_) => timeout = 0,
            }
        }
        let watch = |(&fd, &events)| self.descriptors.get(fd, rights::NONE).map(|file| PollFd::new(file, events));
        let mut watched = events.iter().map(watch).collect::<Result<Vec<_>>>()?;
        match poll(&mut watched, Some(&timespec(timeout))) {
            Ok(_) | Err(Errno::INTR) => Ok(events.into_keys().zip(watched.iter().map(PollFd::revents)).collect()),
            Err(errno) => Err(errno.into()),
        }
    }
}

fn readiness(file: &Descriptor, awaited: PollFlags, happened: PollFlags) -> Option<Outcome> {
    let has_hung_up = happened.contains(PollFlags::HUP);
    let is_readable = awaited == PollFlags::IN && (happened.contains(PollFlags::IN) || has_hung_up);
    if is_readable {
        Some(Outcome { errno: 0, bytes: readable_bytes(file).unwrap_or(0), has_hung_up })
    } else if happened.intersects(PollFlags::ERR | PollFlags::NVAL) {
        Some(Outcome { errno: errno::code(Errno::IO), ..Outcome::default() })
    } else {
        (happened.contains(awaited) || has_hung_up).then_some(Outcome { has_hung_up, ..Outcome::default() })
    }
}

/// The bytes that are ready to read. Fails for files that cannot report this, such as most devices.
fn readable_bytes(file: &Descriptor) -> rustix::io::Result<u64> {
    match file.file_type {
        FileType::RegularFile => Ok((fstat(file)?.st_size as u64).saturating_sub(tell(file)?)),
        _ => ioctl_fionread(file),
    }
}
