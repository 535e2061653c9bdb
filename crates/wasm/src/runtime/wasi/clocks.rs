//! `clock_time_get` and `clock_res_get`.

use planish_ir::{Space, Type, Value};

use super::Shared;
use super::writer::Writer;
use crate::wasi::{Hook, errno};

pub const MONOTONIC: u32 = 1;
/// The clocks after [`MONOTONIC`], up to this one, count processor time.
pub const LAST_CLOCK: u32 = 3;

impl Writer<'_, '_, '_> {
    /// Gives the hook's result and its time, which is `unset` unless it writes one.
    fn ask_clock(&mut self, hook: Hook, clock: Value, unset: u64) -> [Value; 2] {
        let (slot, unset) = (self.frame(8), self.constant(Type::I64, unset));
        self.store_at(Space::Indirect, slot, 0, unset);
        let result = self.call_hook(hook, &[clock, slot]);
        [result, self.load_at(Space::Indirect, Type::I64, slot, 0)]
    }

    /// The body of [`Shared::Now`].
    pub fn now_body(&mut self, clock: Value) {
        let answer = self.ask_clock(Hook::Clock, clock, 0);
        self.ret(&answer);
    }

    /// Gives the hook's result and the time.
    pub fn now(&mut self, clock: Value) -> [Value; 2] {
        super::take(&self.call_shared(Shared::Now, &[clock]))
    }

    fn require_clock(&mut self, clock: Value) {
        let is_unknown = self.exceeds(clock, LAST_CLOCK);
        self.give_if(is_unknown, errno::INVAL);
    }

    fn report_time(&mut self, [result, time]: [Value; 2], address: Value) {
        let has_failed = self.has_failed(result);
        self.fail_if(has_failed, result);
        self.put(address, 0, 8, time);
        self.give(errno::SUCCESS);
    }

    pub fn clock_time(&mut self, [clock, _, address]: [Value; 3]) {
        self.require_clock(clock);
        let answer = self.now(clock);
        self.report_time(answer, address);
    }

    /// With no hook it gives a nanosecond.
    pub fn clock_resolution(&mut self, [clock, address]: [Value; 2]) {
        self.require_clock(clock);
        let [result, time] = self.ask_clock(Hook::Resolution, clock, 1);
        let (is_absent, success) = (self.is_error(result, errno::NOSYS), self.i32(0));
        let result = self.select(is_absent, success, result);
        self.report_time([result, time], address);
    }
}
