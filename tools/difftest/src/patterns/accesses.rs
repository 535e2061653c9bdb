//! Loads and stores: off a few shared bases so that they alias, and close to both ends of memory.

use super::bounded::Bounded;
use super::expressions::Int;
use super::{DATA_BYTES, Writer, get, plus, times, word};

impl Writer<'_> {
    pub(super) fn load(&mut self, ty: Int) -> String {
        let bytes = self.pick(&[1, 2, 4, ty.bits() / 8]);
        let access = self.access(bytes);
        self.load_at(ty, bytes, &access)
    }

    pub(super) fn load_at(&mut self, ty: Int, bytes: i64, access: &str) -> String {
        let bits = 8 * bytes;
        match bits == ty.bits() {
            true if self.one_in(8) => format!("({ty}.reinterpret_f{bits} (f{bits}.neg (f{bits}.load {access})))"),
            true => format!("({ty}.load {access})"),
            false => format!("({ty}.load{bits}_{} {access})", self.pick(&["s", "u"])),
        }
    }

    pub(super) fn store(&mut self) -> String {
        let bytes = self.pick(&[1, 2, 4, 4, 8]);
        let access = self.access(bytes);
        self.store_at(bytes, &access)
    }

    pub(super) fn store_at(&mut self, bytes: i64, access: &str) -> String {
        let (ty, bits) = (if bytes == 8 || self.one_in(6) { Int::I64 } else { Int::I32 }, 8 * bytes);
        let depth = self.pick(&[0, 0, 1, 1, 2]);
        let value = match self.one_in(4) {
            true => format!("({ty}.add {} {})", self.load_at(ty, bytes, access), self.expression(ty, depth)),
            false => self.expression(ty, depth),
        };
        match bits == ty.bits() {
            true if self.one_in(8) => format!("    (f{bits}.store {access} (f{bits}.reinterpret_{ty} {value}))\n"),
            true => format!("    ({ty}.store {access} {value})\n"),
            false => format!("    ({ty}.store{bits} {access} {value})\n"),
        }
    }

    /// The memory, the `offset=` and the address of an access.
    pub(super) fn access(&mut self, bytes: i64) -> String {
        if !self.counters.is_empty() && !self.one_in(4) {
            return self.moving_access(bytes);
        }
        match self.rng.u8(..10) {
            0 => self.displaced(&word(0), |writer| writer.fixed_address(bytes)),
            1 | 2 => {
                let depth = self.rng.u32(..3);
                let index = self.bounded(depth);
                self.fitted(&index, bytes)
            }
            3 => {
                let address = format!("(i32.add {} {})", self.pointer(), self.bounded(0).text);
                self.displaced(&address, Self::displacement)
            }
            _ => {
                let pointer = self.pointer();
                self.displaced(&pointer, Self::displacement)
            }
        }
    }

    pub(super) fn pointer(&mut self) -> String {
        let last = self.pointers.len() - 1;
        let any = self.rng.usize(..=last);
        let index = self.pick(&[0, any, any, last]);
        get(&self.pointers[index])
    }

    fn fixed_address(&mut self, bytes: i64) -> i64 {
        let (near, overrun) = (self.rng.i64(0..24), i64::from(self.dares()));
        self.pick(&[near, self.module.bytes - bytes - near, self.module.bytes - bytes + overrun])
    }

    pub(super) fn displacement(&mut self) -> i64 {
        match self.rng.u8(..16) {
            0 => self.pick(&[124, 128, 255, 256, 1020, 1024, 2000, 4092, 4096, 5000]),
            1 if self.dares() => self.pick(&[-256, -4096, self.module.bytes - DATA_BYTES, 1 << 20, 1 << 31]),
            1 | 2 => -self.rng.i64(1..20),
            3..6 => 0,
            6..10 => self.rng.i64(0..12),
            _ => 4 * self.rng.i64(0..8),
        }
    }

    /// Splits a distance between `offset=`, which does not wrap, and a sum, which does.
    pub(super) fn displaced(&mut self, address: &str, distance: impl FnOnce(&mut Self) -> i64) -> String {
        let distance = distance(self);
        let offset = match self.rng.u8(..8) {
            0 if self.dares() && self.dares() => distance.rem_euclid(1 << 32),
            0 | 1 => self.rng.i64(0..8),
            2..5 => distance.clamp(0, u32::MAX.into()),
            _ => 0,
        };
        self.place(offset, address, distance - offset)
    }

    /// Most often the first. Accesses share their bases whatever their memories are.
    pub(super) fn memory(&mut self) -> (String, Int) {
        let index = if self.one_in(3) { 0 } else { self.rng.usize(..self.module.memories.len()) };
        (format!("$m{index}"), self.module.memories[index])
    }

    /// An access to some memory at the sum of an i32, a constant and an offset.
    pub(super) fn place(&mut self, offset: i64, address: &str, added: i64) -> String {
        let (memory, ty) = self.memory();
        // These leave the low 32 bits of the sum as they are.
        let is_far = ty == Int::I64 && self.dares() && self.one_in(4);
        let far = if is_far { self.pick(&[1 << 32, 1 << 63, -1 << 32]) } else { 0_i64 };
        let (offset, added) =
            if self.rng.bool() { (offset.wrapping_add(far), added) } else { (offset, added.wrapping_add(far)) };
        format!("{memory} offset={} {}", offset.cast_unsigned(), self.address(ty, address, added))
    }

    /// The sum of an i32 and a constant, in the type of a memory's addresses.
    fn address(&mut self, ty: Int, value: &str, added: i64) -> String {
        let counter = value.strip_prefix("(i32.wrap_i64 ").filter(|rest| rest.starts_with("(local.get"));
        let wide = match (ty, counter.and_then(|rest| rest.strip_suffix(')'))) {
            (Int::I32, _) => return plus(value, added),
            (Int::I64, Some(counter)) => counter.to_owned(),
            (Int::I64, None) => {
                format!("(i64.extend_i32_{} {value})", if added > 0 && self.rng.bool() { "s" } else { "u" })
            }
        };
        if added == 0 { wide } else { format!("(i64.add {wide} {})", ty.constant(added)) }
    }

    /// An access that reaches one end of memory as its index reaches a bound, or goes one byte too far.
    pub(super) fn fitted(&mut self, index: &Bounded, bytes: i64) -> String {
        let scale = self.pick(&[1, 1, bytes, bytes, 3, 12]);
        let overrun = i64::from(self.dares() || self.one_in(10));
        let distance = match self.one_in(4) {
            true => -index.low * scale - overrun,
            false => self.module.bytes - bytes - index.high * scale + overrun,
        };
        let address = times(&index.text, scale);
        // An offset cannot undo a negative address.
        if index.low < 0 { self.place(0, &plus(&address, distance), 0) } else { self.displaced(&address, |_| distance) }
    }

    /// Reads a place again after a store that overlaps it by a byte, or only just does not.
    pub(super) fn overlap(&mut self) -> String {
        let (base, variable) = (self.pointer(), self.variable(Int::I32));
        let (read, written) = (self.pick(&[1, 2, 4]), self.pick(&[1, 2, 4, 8]));
        let distance = self.pick(&[0, read - 1, read, 1 - written, -written]);
        let [place, other] = [8, 8 + distance].map(|distance| self.displaced(&base, |_| distance));
        let stores = self.store_at(read, &place) + &self.store_at(written, &other);
        let value = self.load_at(Int::I32, read, &place);
        format!("{stores}    (local.set {variable} (i32.add {} {value}))\n", get(&variable))
    }

    /// Accesses off one base, with whatever else between them.
    pub(super) fn group(&mut self) -> String {
        let (base, length) = (self.pointer(), self.rng.usize(2..7));
        let member = |_| {
            let (bytes, variable) = (self.pick(&[1, 2, 4, 4]), self.variable(Int::I32));
            let access = self.displaced(&base, Self::displacement);
            match self.rng.u8(..8) {
                0 => self.statements(1, 0),
                1..4 => {
                    let value = self.load_at(Int::I32, bytes, &access);
                    format!("    (local.set {variable} (i32.add {} {value}))\n", get(&variable))
                }
                4 => self.store_at(8, &access),
                _ => self.store_at(bytes, &access),
            }
        };
        (0..length).map(member).collect()
    }

    pub(super) fn bulk(&mut self) -> String {
        let [(target, to_type), (source, from_type)] = [(); 2].map(|()| self.memory());
        let [to, from] = [to_type, from_type].map(|ty| {
            let base = if self.counters.is_empty() { self.pointer() } else { self.moving_address() };
            let distance = self.displacement();
            self.address(ty, &base, distance)
        });
        let length = match self.rng.u8(..8) {
            0 => get("$n"),
            1 => self.bounded(0).text,
            2 => word(self.rng.i64(0..110)),
            3..6 => word(self.rng.i64(0..10)),
            _ => word(self.rng.i64(0..44)),
        };
        match self.rng.bool() {
            true => {
                let narrower = if to_type == from_type { to_type } else { Int::I32 };
                format!("    (memory.copy {target} {source} {to} {from} {})\n", self.address(narrower, &length, 0))
            }
            false => {
                format!(
                    "    (memory.fill {target} {to} {} {})\n",
                    self.leaf(Int::I32),
                    self.address(to_type, &length, 0)
                )
            }
        }
    }
}
