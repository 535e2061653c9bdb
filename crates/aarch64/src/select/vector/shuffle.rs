//! Shuffles: by one instruction where there is one, and otherwise by table.

use planish_ir::{Value, VectorOp};
use planish_mach::Reg;

use super::{Selector, WHOLE};
use crate::neon::{Elem, Neon, NeonOp};

/// An index that `tbl` turns into zero, and that `tbx` skips.
const NOWHERE: u8 = 0xff;

/// The source of each byte of a shuffle, normalized so that byte 0 comes from the first source.
struct Picks {
    sources: [Value; 2],
    bytes: [u8; 16],
    /// How many of the bytes matter.
    needed: u8,
    /// The significant bits of an index. With a single source, the bit that selects the source is left out.
    mask: u8,
}

impl Picks {
    /// Whether byte `at` of the result is the corresponding byte of lane `lane` of the concatenated sources.
    fn takes(&self, at: u8, elem: Elem, lane: u8) -> bool {
        (self.bytes[usize::from(at)] ^ (lane * elem.bytes() + at % elem.bytes())) & self.mask == 0
    }

    /// Whether each lane of the result is the one that `pick` gives.
    fn are(&self, elem: Elem, pick: impl Fn(u8) -> u8) -> bool {
        (0..self.needed).all(|at| self.takes(at, elem, pick(at / elem.bytes())))
    }

    fn is_single(&self) -> bool {
        self.mask < WHOLE
    }

    /// The lane of the first source that fills the result.
    fn repeated(&self, elem: Elem) -> Option<u8> {
        Some(self.bytes[0] / elem.bytes()).filter(|&lane| self.are(elem, |_| lane))
    }

    /// The single permutation instruction that does the shuffle, with its lane size and immediate.
    fn permutation(&self) -> Option<(NeonOp, Elem, u8)> {
        use NeonOp::*;
        let start = self.bytes[0];
        if self.are(Elem::B, |lane| start + lane) {
            return Some((Ext, Elem::B, start));
        }
        let found = |elem: Elem| {
            let count = elem.count();
            let pick = |op, lane: u8| match op {
                Zip1 | Zip2 => lane / 2 + lane % 2 * count + u8::from(op == Zip2) * count / 2,
                Uzp1 | Uzp2 => 2 * lane + u8::from(op == Uzp2),
                Trn1 | Trn2 => (lane & !1) + lane % 2 * count + u8::from(op == Trn2),
                Rev16 => lane ^ (count / 8 - 1),
                Rev32 => lane ^ (count / 4 - 1),
                _ => lane ^ (count / 2 - 1),
            };
            let mut ops = [Zip1, Zip2, Uzp1, Uzp2, Trn1, Trn2, Rev16, Rev32, Rev64].into_iter();
            ops.find(|&op| op.elems().contains(&elem) && self.are(elem, |lane| pick(op, lane))).map(|op| (op, elem, 0))
        };
        Elem::ALL.into_iter().rev().find_map(found)
    }

    /// Matches a one-lane insertion: the source that is kept, the lane replaced, and the lane that replaces it.
    fn insertion(&self, elem: Elem) -> Option<(usize, u8, u8)> {
        [0, 1].into_iter().find_map(|kept| {
            let stays = |lane| kept * elem.count() + lane;
            let to = (0..self.needed).find(|&at| !self.takes(at, elem, stays(at / elem.bytes())))? / elem.bytes();
            let from = self.bytes[usize::from(to * elem.bytes())] / elem.bytes();
            self.are(elem, |lane| if lane == to { from } else { stays(lane) }).then_some((kept.into(), to, from))
        })
    }
}

impl Selector<'_> {
    fn picks(&self, value: Value, needed: u8) -> Option<Picks> {
        let (VectorOp::Shuffle, _, &[a, b, picks]) = self.vector_def(value)? else { return None };
        let bytes = self.function.as_vector_constant(picks)?.to_le_bytes();
        let second = bytes[0] & WHOLE;
        let [first, other] = if second == 0 { [a, b] } else { [b, a] };
        let is_single = a == b || bytes[..needed.into()].iter().all(|pick| pick & WHOLE == second);
        let (sources, mask) = if is_single { ([first, first], WHOLE - 1) } else { ([first, other], 2 * WHOLE - 1) };
        Some(Picks { sources, bytes: bytes.map(|pick| (pick ^ second) & mask), needed, mask })
    }

    pub(super) fn shuffle(&mut self, value: Value) -> Option<Neon> {
        let picks = self.picks(value, self.needed[value])?;
        let widest_first = || Elem::ALL.into_iter().rev();
        if let Some((elem, lane)) = widest_first().find_map(|elem| Some((elem, picks.repeated(elem)?))) {
            let rn = self.low_bytes(picks.sources[0], (lane + 1) * elem.bytes());
            return Some(Neon::with_imm(NeonOp::DupLane, elem, rn, lane));
        }
        if let Some((op, elem, imm)) = picks.permutation() {
            let rn = self.reg(picks.sources[0]);
            return Some(match op.form().has_second_source() {
                true => Neon { imm, ..Neon::binary(op, elem, rn, self.reg(picks.sources[1])) },
                false => Neon::unary(op, elem, rn),
            });
        }
        if let Some((elem, (kept, lane, from))) = widest_first().find_map(|elem| Some((elem, picks.insertion(elem)?))) {
            let (tied, rn) = (self.reg(picks.sources[kept]), self.reg(picks.sources[usize::from(from / elem.count())]));
            return Some(Neon { tied, lane, ..Neon::with_imm(NeonOp::InsLane, elem, rn, from % elem.count()) });
        }
        Some(match picks.sources.map(|source| self.is_zero(source)) {
            [_, second_is_zero] if second_is_zero || picks.is_single() => self.look_up(NeonOp::Tbl, &picks, 0),
            [true, _] => self.look_up(NeonOp::Tbl, &picks, 1),
            [false, _] => {
                let first = self.look_up(NeonOp::Tbl, &picks, 0);
                Neon { tied: self.step(first), ..self.look_up(NeonOp::Tbx, &picks, 1) }
            }
        })
    }

    /// Fetches the bytes that come from one source.
    fn look_up(&mut self, op: NeonOp, picks: &Picks, source: u8) -> Neon {
        let indices = picks.bytes.map(|pick| if pick / WHOLE == source { pick % WHOLE } else { NOWHERE });
        let table = self.reg(picks.sources[usize::from(source)]);
        Neon::binary(op, Elem::B, table, self.vector_constant(u128::from_le_bytes(indices)))
    }

    /// The register that holds the value's low 64 bits, and whether they are in its high half.
    pub(super) fn low_or_moved_half(&mut self, value: Value) -> (Reg, bool) {
        match self.picks(value, WHOLE / 2).filter(|picks| picks.repeated(Elem::D) == Some(1)) {
            Some(picks) => (self.reg(picks.sources[0]), true),
            None => (self.low_bytes(value, WHOLE / 2), false),
        }
    }

    /// The vector and its lane, if the value is a shuffle that repeats one.
    pub(super) fn as_repeating(&self, elem: Elem, value: Value) -> Option<(Value, u8)> {
        let picks = self.picks(value, WHOLE)?;
        Some((picks.sources[0], picks.repeated(elem)?))
    }
}
