//! What each instruction does, in the solver's terms.

use planish_smt::Term;

use super::{ALWAYS, Instruction, LR, Operand, Operation, PC, REGISTERS, Register, Sets, Shift, Transfer, Unary};

/// Memory, as an instruction sees it.
pub trait Bus {
    fn load(&mut self, address: Term, bytes: u32) -> Term;
    fn store(&mut self, cpu: &Cpu, address: Term, value: Term);
    /// The entry of a branch table.
    fn entry(&mut self, table: Term, index: Term, bytes: u32) -> Term;
    /// Notes that the instruction faults unless this address is a multiple of four.
    fn require_aligned(&mut self, address: Term);
}

/// Where control goes. A target has its Thumb bit.
pub enum Effect {
    Next,
    Jump(Term),
    Call(Term),
    Fault,
}

#[derive(Clone)]
pub struct Cpu {
    /// The pc among them is the present instruction's address plus four.
    pub registers: [Term; REGISTERS],
    /// N, Z, C and V.
    pub flags: [Term; 4],
    /// The operands, if a subtraction set the flags. Conditions are simpler for the solver when stated in terms of
    /// them.
    compared: Option<(Term, Term)>,
    /// The present condition and the mask of an `it` block, or 0 outside one.
    pub it: u32,
}

/// The FPSCR's rounding mode, and its FZ, DN and AHP bits.
const FLOAT_MODES: u32 = 0x1f << 22;

/// Whether a condition holds of N, Z, C and V.
pub fn holds_of(condition: u32, [negative, zero, carry, overflow]: [Term; 4]) -> Term {
    let not_less = !(negative ^ overflow);
    let even = [zero, carry, negative, overflow, carry & !zero, not_less, not_less & !zero, Term::truth(true)];
    even[condition as usize / 2] ^ Term::truth(condition % 2 == 1)
}

fn word(bits: u32) -> Term {
    Term::constant(32, bits)
}

fn extended(value: Term, signed: bool, width: u32) -> Term {
    if signed { value.sign_extend(width) } else { value.zero_extend(width) }
}

impl Cpu {
    /// Unknown registers and flags. `name` is part of each variable's name.
    pub fn unknown(name: &str) -> Cpu {
        let registers = std::array::from_fn(|register| Term::variable(32, &format!("{name} r{register}")));
        let flags = ["N", "Z", "C", "V"].map(|flag| Term::variable(1, &format!("{name} {flag}")));
        Cpu { registers, flags, compared: None, it: 0 }
    }

    /// Merges in `other`, whose values apply where `keeps` does not hold. Both must have the same `it` state.
    pub fn merge(&mut self, keeps: Term, other: &Cpu) {
        let own = self.registers.iter_mut().chain(&mut self.flags);
        for (own, &other) in own.zip(other.registers.iter().chain(&other.flags)).filter(|(own, other)| *own != *other) {
            *own = keeps.choose(*own, other);
        }
        self.compared = self.compared.filter(|_| self.compared == other.compared);
    }

    fn holds(&self, condition: u32) -> Term {
        let odd = Term::truth(condition % 2 == 1);
        match (self.compared, condition / 2) {
            (Some((a, b)), 4) => b.below(a) ^ odd,
            (Some((a, b)), 5) => !a.less(b) ^ odd,
            (Some((a, b)), 6) => b.less(a) ^ odd,
            _ => holds_of(condition, self.flags),
        }
    }

    /// The condition under which the next instruction executes. Returns `None` if the architecture forbids it at this
    /// place in an `it` block.
    pub fn guard(&self, instruction: &Instruction) -> Option<Term> {
        let (is_outside, is_last) = (self.it == 0, self.it & 7 == 0);
        match *instruction {
            Instruction::Branch { condition: condition @ ..ALWAYS, .. } => is_outside.then(|| self.holds(condition)),
            Instruction::BranchIfZero { if_zero, tested, .. } => {
                is_outside.then(|| self.registers[tested].is_zero() ^ Term::truth(!if_zero))
            }
            _ if is_outside => Some(Term::truth(true)),
            Instruction::It(_) => None,
            Instruction::Compute {
                operation: Operation::Move,
                sets: Sets::Always,
                right: Operand::Shifted(_, Shift::Left, 0),
                ..
            } => None,
            _ => (is_last || !instruction.jumps()).then(|| self.holds(self.it >> 4)),
        }
    }

    /// Passes over an instruction whose guard fails.
    pub fn skip(&mut self) {
        self.it = if self.it & 7 == 0 { 0 } else { self.it & 0xe0 | self.it << 1 & 0x1f };
    }

    /// Runs an instruction of so many bytes at `address`, whose guard holds.
    pub fn execute(&mut self, instruction: &Instruction, address: Term, bytes: u32, bus: &mut impl Bus) -> Effect {
        let outside_it = self.it == 0;
        self.skip();
        self.registers[PC] = address.plus(4);
        let registers = self.registers;
        let sets_flags = |sets| sets == Sets::Always || (sets == Sets::OutsideIt && outside_it);
        let (relative, back) = (|offset: i32| address.plus(i64::from(offset) + 5), address.plus(i64::from(bytes) + 1));
        let long = |factors: [Register; 2], signed| {
            let [a, b] = factors.map(|factor| extended(registers[factor], signed, 64));
            a.mul_by_words(b)
        };
        let plus = |value: Term, total: Option<Register>| total.map_or(value, |total| value + registers[total]);
        match *instruction {
            Instruction::Compute { operation, sets, to, left, right } => {
                let result = self.compute(operation, sets_flags(sets), registers[left], right);
                to.into_iter().for_each(|to| self.registers[to] = result);
            }
            Instruction::Address { to, offset } => self.registers[to] = (registers[PC] & word(!3)) + word(offset),
            Instruction::MoveTop { to, bits } => {
                self.registers[to] = Term::join(&[registers[to].slice(0, 16), Term::constant(16, bits)]);
            }
            Instruction::Multiply { sets, to, factors: [a, b], total } => {
                let product = registers[a] * registers[b];
                self.registers[to] = match total {
                    Some((total, true)) => registers[total] - product,
                    _ => plus(product, total.map(|(total, _)| total)),
                };
                if sets_flags(sets) {
                    self.set_sign_and_zero(product);
                }
            }
            Instruction::MultiplyHalfwords { to, factors, tops, total } => {
                let [a, b] =
                    [0, 1].map(|at| registers[factors[at]].slice(16 * u32::from(tops[at]), 16).sign_extend(32));
                self.registers[to] = plus(a * b, total);
            }
            Instruction::MultiplyLong { signed, accumulates, to, factors } => {
                let (product, total) = (long(factors, signed), Term::join(&to.map(|half| registers[half])));
                self.set_pair(to, if accumulates { product.add_by_words(total) } else { product });
            }
            Instruction::MultiplyAddBoth { to, factors } => {
                let totals = to.map(|total| registers[total].zero_extend(64));
                self.set_pair(to, totals.into_iter().fold(long(factors, false), Term::add_by_words));
            }
            Instruction::Divide { signed, to, dividend, divisor } => {
                let (a, b) = (registers[dividend], registers[divisor]);
                self.registers[to] = b.is_zero().choose(word(0), if signed { a.div_s(b) } else { a.div_u(b) });
            }
            Instruction::Unary { operation, to, from } => self.registers[to] = unary(operation, registers[from]),
            Instruction::Extend { signed, bits, to, from, rotation, total } => {
                let part = registers[from].rotate_right(word(rotation)).slice(0, bits);
                self.registers[to] = plus(extended(part, signed, 32), total);
            }
            Instruction::Extract { signed, to, from, lowest, bits } => {
                self.registers[to] = extended(registers[from].slice(lowest, bits), signed, 32);
            }
            Instruction::Insert { to, from, lowest, bits } => {
                let mask = word(u32::MAX >> (32 - bits) << lowest);
                let inserted = from.map_or(word(0), |from| registers[from].shift_left(word(lowest)));
                self.registers[to] = registers[to] & !mask | inserted & mask;
            }
            Instruction::Saturate { signed, bits, to, from } => {
                let (value, most) = (self.operand(from).0, word((1 << (bits - u32::from(signed))) - 1));
                let least = if signed { !most } else { word(0) };
                self.registers[to] = value.less(least).choose(least, most.less(value).choose(most, value));
            }
            Instruction::Transfer(ref transfer) => {
                self.transfer(transfer, bus);
                if instruction.jumps() {
                    return Effect::Jump(self.registers[PC]);
                }
            }
            Instruction::Branch { offset, .. } | Instruction::BranchIfZero { offset, .. } => {
                return Effect::Jump(relative(offset));
            }
            Instruction::Call { offset } => {
                self.registers[LR] = back;
                return Effect::Call(relative(offset));
            }
            Instruction::Jump { target, links: false } => return Effect::Jump(registers[target]),
            Instruction::Jump { target, links: true } => {
                self.registers[LR] = back;
                return Effect::Call(registers[target]);
            }
            Instruction::Table { index, bytes } => {
                let entry = bus.entry(registers[PC], registers[index], bytes);
                return Effect::Jump(relative(0) + entry.zero_extend(32).times(2));
            }
            Instruction::It(state) => self.it = state,
            Instruction::FloatStatus(to) => self.registers[to] = Term::variable(32, "fpscr") & word(!FLOAT_MODES),
            Instruction::Nothing => {}
            Instruction::Undefined => return Effect::Fault,
        }
        Effect::Next
    }

    fn set_pair(&mut self, [low, high]: [Register; 2], value: Term) {
        (self.registers[low], self.registers[high]) = (value.slice(0, 32), value.slice(32, 32));
    }

    fn set_sign_and_zero(&mut self, result: Term) {
        (self.flags[0], self.flags[1], self.compared) = (result.sign(), result.is_zero(), None);
    }

    /// Its value, and the shifter's carry.
    fn operand(&self, operand: Operand) -> (Term, Term) {
        let carry = self.flags[2];
        let (value, shift, count) = match operand {
            Operand::Number(bits) => return (word(bits), carry),
            Operand::RotatedNumber(bits) => return (word(bits), word(bits).sign()),
            Operand::ThroughCarry(from) => {
                return (Term::join(&[self.registers[from].slice(1, 31), carry]), self.registers[from].bit(0));
            }
            Operand::Shifted(from, shift, count) => (self.registers[from], shift, word(count)),
            Operand::ShiftedBy(from, shift, count) => (self.registers[from], shift, self.registers[count] & word(0xff)),
        };
        let (result, last_out) = match shift {
            Shift::Left => (value.shift_left(count), value.shift_left(count.plus(-1)).sign()),
            Shift::Right => (value.shr_u(count), value.shr_u(count.plus(-1)).bit(0)),
            Shift::Arithmetic => (value.shr_s(count), value.shr_s(count.plus(-1)).bit(0)),
            Shift::Rotate => (value.rotate_right(count), value.rotate_right(count).sign()),
        };
        (result, count.is_zero().choose(carry, last_out))
    }

    fn compute(&mut self, operation: Operation, sets_flags: bool, a: Term, right: Operand) -> Term {
        let ((b, shifted_out), carry) = (self.operand(right), self.flags[2]);
        let (a, b) = if operation == Operation::SubtractFrom { (b, a) } else { (a, b) };
        let result = match operation {
            Operation::And => a & b,
            Operation::AndNot => a & !b,
            Operation::Or => a | b,
            Operation::OrNot => a | !b,
            Operation::Xor => a ^ b,
            Operation::Move => b,
            Operation::MoveNot => !b,
            Operation::Add => a + b,
            Operation::AddCarry => a + b + carry.zero_extend(32),
            Operation::Subtract | Operation::SubtractFrom => a - b,
            Operation::SubtractCarry => a - b - (!carry).zero_extend(32),
        };
        if !sets_flags {
            return result;
        }
        self.set_sign_and_zero(result);
        let overflow = |b: Term| !(a.sign() ^ b.sign()) & (a.sign() ^ result.sign());
        (self.flags[2], self.flags[3]) = match operation {
            Operation::Add => (a.carries(b), overflow(b)),
            Operation::AddCarry => (carry.choose((!b).at_most(a), a.carries(b)), overflow(b)),
            Operation::SubtractCarry => (carry.choose(b.at_most(a), b.below(a)), overflow(!b)),
            Operation::Subtract | Operation::SubtractFrom => {
                self.compared = Some((a, b));
                (b.at_most(a), overflow(!b))
            }
            Operation::And | Operation::AndNot | Operation::Or | Operation::OrNot | Operation::Xor => {
                (shifted_out, self.flags[3])
            }
            Operation::Move | Operation::MoveNot => (shifted_out, self.flags[3]),
        };
        result
    }

    /// A push lowers sp before it stores and a pop raises it after it loads, so neither touches what lies below.
    fn transfer(&mut self, transfer: &Transfer, bus: &mut impl Bus) {
        let &Transfer { loads, bytes, signed, base, writes_back, .. } = transfer;
        let start = if base == PC { self.registers[PC] & word(!3) } else { self.registers[base] };
        let moved = start + self.operand(transfer.offset).0;
        let first = if transfer.offset_first { moved } else { start };
        if transfer.needs_alignment {
            bus.require_aligned(first);
        }
        if writes_back && !loads {
            self.registers[base] = moved;
        }
        for (&register, offset) in transfer.registers.iter().zip((0..).step_by(4)) {
            if loads {
                self.registers[register] = extended(bus.load(first.plus(offset), bytes), signed, 32);
            } else {
                bus.store(self, first.plus(offset), self.registers[register].slice(0, 8 * bytes));
            }
        }
        if writes_back {
            self.registers[base] = moved;
        }
    }
}

fn unary(operation: Unary, value: Term) -> Term {
    let swapped_half = |from| value.slice(from, 16).reverse(8);
    match operation {
        Unary::LeadingZeros => value.leading_zeros(),
        Unary::ReverseBits => value.reverse(1),
        Unary::ReverseBytes => value.reverse(8),
        Unary::ReverseInHalfwords => Term::join(&[swapped_half(0), swapped_half(16)]),
        Unary::ReverseLowHalf => swapped_half(0).sign_extend(32),
    }
}
