//! Instructions as text, in the unified syntax of the GNU assembler.
//!
//! Before allocation a virtual register reads `%70`, and a comment shows what that syntax has no place for.

use std::fmt::{self, Display, Formatter, Result, from_fn};

use planish_ir::Symbol;
use planish_mach::convention::Binding;
use planish_mach::{Reg, RegSet};

use super::encode::Encoding;
use super::encode::arithmetic::without_minus_one;
use super::encode::memory::lone_slot;
use crate::inst::{
    Address, Alu, CallOperands, Callee, Cond, Conversion, Flags, FloatUnary, Inst, Op, Operand, Precision, Test, Unary,
    Width,
};
use crate::regs::{CORE, FLOAT, s};

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Printer { when: self.when, encoding: None }.print(&self.op, f)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Printer { when: None, encoding: None }.print(self, f)
    }
}

/// The text from which an assembler makes just `encoding`, which must be what [`super::encode`] gave for `inst`.
pub fn as_encoded(inst: &Inst, encoding: Encoding) -> impl Display {
    from_fn(move |f| Printer { when: inst.when, encoding: Some(encoding) }.print(&inst.op, f))
}

/// The name of an enum's variant in small letters, for the enums that are named as in assembly.
fn lower(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

pub(super) fn suffix(cond: Option<Cond>) -> String {
    cond.map(lower).unwrap_or_default()
}

pub(super) fn reg(reg: Reg) -> impl Display {
    from_fn(move |f| match reg.index() {
        13 => f.write_str("sp"),
        14 => f.write_str("lr"),
        15 => f.write_str("pc"),
        number if CORE.contains(reg) => write!(f, "r{number}"),
        number if FLOAT.contains(reg) => write!(f, "s{}", number - s(0).index()),
        _ => write!(f, "{reg:?}"),
    })
}

pub(super) fn float(precision: Precision, register: Reg) -> impl Display {
    from_fn(move |f| {
        if precision == Precision::Double && FLOAT.contains(register) && register.index().is_multiple_of(2) {
            write!(f, "d{}", (register.index() - s(0).index()) / 2)
        } else {
            reg(register).fmt(f)
        }
    })
}

fn list<T: Display>(items: impl Iterator<Item = T>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn regs<const N: usize>(registers: [Reg; N]) -> String {
    list(registers.into_iter().map(reg))
}

fn operand(src: Operand) -> String {
    match src {
        Operand::Imm(value @ 0..4096) => format!("#{value}"),
        Operand::Imm(value) => format!("#{value:#x}"),
        Operand::Reg(rm) => reg(rm).to_string(),
        Operand::Shifted(rm, shift, amount) => format!("{}, {} #{amount}", reg(rm), lower(shift)),
    }
}

/// A comment that names the old value of a destination, if that is another register.
fn tie(rd: Reg, tied: Reg) -> String {
    if rd == tied { String::new() } else { format!(" @ {} = {}", reg(rd), reg(tied)) }
}

fn place(address: Address) -> String {
    match address {
        Address::Offset(base, 0) => format!("[{}]", reg(base)),
        Address::Offset(base, offset) => format!("[{}, #{offset}]", reg(base)),
        Address::Indexed(base, index, 0) => format!("[{}]", regs([base, index])),
        Address::Indexed(base, index, shift) => format!("[{}, lsl #{shift}]", regs([base, index])),
        Address::PreStep { base, updated, step } => format!("[{}, #{step}]!{}", reg(base), tie(updated, base)),
        Address::PostStep { base, updated, step } => format!("[{}], #{step}{}", reg(base), tie(updated, base)),
        Address::Stack(area, offset) => format!("[{}, #{offset}]", lower(area)),
    }
}

fn operands(operands: &CallOperands) -> String {
    let part = |(title, pairs): (&str, &Vec<Binding>)| {
        let pairs = list(pairs.iter().map(|it| format!("{} in {}", reg(it.value), reg(it.at))));
        if pairs.is_empty() { pairs } else { format!(" @ {title} {pairs}") }
    };
    [("uses", &operands.uses), ("defines", &operands.defs)].map(part).concat()
}

fn access_suffix(width: Width) -> &'static str {
    match width {
        Width::U8 => "b",
        Width::S8 => "sb",
        Width::U16 => "h",
        Width::S16 => "sh",
        Width::Word => "",
    }
}

fn float_type(precision: Precision) -> &'static str {
    match precision {
        Precision::Single => ".f32",
        Precision::Double => ".f64",
    }
}

fn sign(signed: bool) -> char {
    if signed { 's' } else { 'u' }
}

/// The mnemonic, what follows its condition, and the operands.
type Text = (String, String, String);

fn plain(mnemonic: impl Into<String>, operands: impl ToString) -> Text {
    (mnemonic.into(), String::new(), operands.to_string())
}

fn typed(mnemonic: impl Into<String>, precision: Precision, registers: &[Reg], rest: &str) -> Text {
    let registers = list(registers.iter().map(|&register| float(precision, register)));
    (mnemonic.into(), float_type(precision).into(), registers + rest)
}

struct Printer {
    when: Option<Cond>,
    encoding: Option<Encoding>,
}

impl Printer {
    fn print(&self, op: &Op, f: &mut Formatter<'_>) -> Result {
        let (mnemonic, qualifier, operands) = self.text(op);
        let space = if operands.is_empty() || operands.starts_with(' ') { "" } else { " " };
        write!(f, "{mnemonic}{}{qualifier}{space}{operands}", suffix(self.when))
    }

    fn narrow_bits(&self) -> Option<u16> {
        match self.encoding? {
            Encoding::Narrow(bits) => Some(bits),
            Encoding::Wide(_) => None,
        }
    }

    /// For an instruction that has both widths.
    fn sized(&self, mnemonic: impl Into<String>, operands: String) -> Text {
        let width = match self.encoding {
            None => "",
            Some(Encoding::Narrow(_)) => ".n",
            Some(Encoding::Wide(_)) => ".w",
        };
        (mnemonic.into(), width.into(), operands)
    }

    /// Adds the `s`. Outside an `it` block, the 16-bit encodings below 0x4400 set the flags.
    fn flagged(&self, mnemonic: impl Into<String>, flags: Flags) -> String {
        let sets = flags == Flags::Set || (self.when.is_none() && self.narrow_bits().is_some_and(|bits| bits < 0x4400));
        mnemonic.into() + if sets { "s" } else { "" }
    }

    /// Whether the encoding is `addw`, `subw` or `movw`.
    fn has_plain_immediate(&self) -> bool {
        matches!(self.encoding, Some(Encoding::Wide(bits)) if bits >> 25 & 0x7d == 0x79)
    }

    fn alu(&self, op: Alu, flags: Flags, rd: Reg, rn: Reg, src: Operand) -> Text {
        let (op, src) = if self.encoding.is_some() { without_minus_one(op, src) } else { (op, src) };
        let two_address = op != Alu::Rsb && self.narrow_bits().is_some_and(|bits| (0x3000..0x4800).contains(&bits));
        let operands = match (two_address, rd == rn) {
            (true, true) => format!("{}, {}", reg(rd), operand(src)),
            (true, false) => regs([rd, rn]),
            (false, _) => format!("{}, {}", regs([rd, rn]), operand(src)),
        };
        if self.has_plain_immediate() {
            plain(lower(op) + "w", operands)
        } else if op == Alu::Orn || (matches!(src, Operand::Imm(_)) && !matches!(op, Alu::Add | Alu::Sub | Alu::Rsb)) {
            plain(self.flagged(lower(op), flags), operands)
        } else {
            self.sized(self.flagged(lower(op), flags), operands)
        }
    }

    fn stack(&self, pop: bool, set: RegSet) -> Text {
        let name = if pop { "pop" } else { "push" };
        if !(set & FLOAT).is_empty() {
            let doubles = set.iter().step_by(2).map(|register| float(Precision::Double, register));
            return plain(format!("v{name}"), format!("{{{}}}", list(doubles)));
        }
        let registers = list(set.iter().map(reg));
        if set.len() == 1 && matches!(self.encoding, Some(Encoding::Wide(_))) {
            return plain(if pop { "ldr" } else { "str" }, format!("{registers}, {}", place(lone_slot(pop))));
        }
        self.sized(name, format!("{{{registers}}}"))
    }

    fn access(&self, name: &str, width: Width, rt: Reg, address: Address) -> Text {
        let (mnemonic, operands) =
            (format!("{name}{}", access_suffix(width)), format!("{}, {}", reg(rt), place(address)));
        match address {
            Address::Offset(_, 0..) | Address::Indexed(..) | Address::Stack(..) => self.sized(mnemonic, operands),
            Address::Offset(..) | Address::PreStep { .. } | Address::PostStep { .. } => plain(mnemonic, operands),
        }
    }

    fn text(&self, op: &Op) -> Text {
        let with = |rd, src| format!("{}, {}", reg(rd), operand(src));
        let double = |register| float(Precision::Double, register);
        match *op {
            Op::Alu { op, flags, rd, rn, src } => self.alu(op, flags, rd, rn, src),
            Op::Mov { rd, src, .. } if self.has_plain_immediate() => plain("movw", with(rd, src)),
            Op::Mov { flags, rd, src: Operand::Shifted(rm, shift, amount) } => {
                self.sized(self.flagged(lower(shift), flags), format!("{}, #{amount}", regs([rd, rm])))
            }
            Op::Mov { flags, rd, src } => self.sized(self.flagged("mov", flags), with(rd, src)),
            Op::Mvn { flags, rd, src } => self.sized(self.flagged("mvn", flags), with(rd, src)),
            Op::Movt { rd, tied, imm } => plain("movt", with(rd, Operand::Imm(imm.into())) + &tie(rd, tied)),
            Op::ShiftBy { shift, flags, rd, rn, rm } => {
                self.sized(self.flagged(lower(shift), flags), regs([rd, rn, rm]))
            }
            Op::Test { op: Test::Teq, rn, src } => plain("teq", with(rn, src)),
            Op::Test { op, rn, src } => self.sized(lower(op), with(rn, src)),
            Op::Mul { flags, rd, rn, rm } if self.narrow_bits().is_some() => {
                self.sized(self.flagged("mul", flags), regs([rd, if rd == rm { rn } else { rm }, rd]))
            }
            Op::Mul { flags, rd, rn, rm } => plain(self.flagged("mul", flags), regs([rd, rn, rm])),
            Op::MulAdd { op, rd, rn, rm, ra } => plain(lower(op), regs([rd, rn, rm, ra])),
            Op::MulLong { signed, lo, hi, rn, rm, tied: None } => {
                plain(format!("{}mull", sign(signed)), regs([lo, hi, rn, rm]))
            }
            Op::MulLong { signed, lo, hi, rn, rm, tied: Some(tied) } => {
                plain(format!("{}mlal", sign(signed)), regs([lo, hi, rn, rm]) + &tie(lo, tied.0) + &tie(hi, tied.1))
            }
            Op::DotLong { crossed, lo, hi, rn, rm, tied } => plain(
                if crossed { "smlaldx" } else { "smlald" },
                regs([lo, hi, rn, rm]) + &tie(lo, tied.0) + &tie(hi, tied.1),
            ),
            Op::Unary { op: Unary::Sxtb16Odd, rd, rm } => plain("sxtb16", regs([rd, rm]) + ", ror #8"),
            Op::Umaal { lo, hi, rn, rm, tied } => {
                plain("umaal", regs([lo, hi, rn, rm]) + &tie(lo, tied.0) + &tie(hi, tied.1))
            }
            Op::Unary { op: op @ (Unary::Rev | Unary::Rev16), rd, rm } => self.sized(lower(op), regs([rd, rm])),
            Op::Unary { op, rd, rm } => plain(lower(op), regs([rd, rm])),
            Op::Binary { op, rd, rn, rm } => plain(lower(op), regs([rd, rn, rm])),
            Op::Extend { width, rd, rm, rotate, add } => {
                let size = access_suffix(width);
                let (sign, size) = (sign(size.starts_with('s')), size.trim_start_matches('s'));
                let rotation = if rotate == 0 { String::new() } else { format!(", ror #{rotate}") };
                match add {
                    Some(rn) => plain(format!("{sign}xta{size}"), regs([rd, rn, rm]) + &rotation),
                    None => self.sized(format!("{sign}xt{size}"), regs([rd, rm]) + &rotation),
                }
            }
            Op::Extract { signed, rd, rn, lsb, width } => {
                plain(format!("{}bfx", sign(signed)), format!("{}, #{lsb}, #{width}", regs([rd, rn])))
            }
            Op::Insert { rd, tied, rn, lsb, width } => {
                let (mnemonic, registers) = rn.map_or(("bfc", regs([rd])), |rn| ("bfi", regs([rd, rn])));
                plain(mnemonic, format!("{registers}, #{lsb}, #{width}{}", tie(rd, tied)))
            }
            Op::Saturate { signed, rd, rn, bits } => {
                plain(format!("{}sat", sign(signed)), format!("{}, #{bits}, {}", reg(rd), reg(rn)))
            }
            Op::Load { width, rt, address } => self.access("ldr", width, rt, address),
            Op::Store { width, rt, address } => self.access("str", width, rt, address),
            Op::LoadPair { rt, rt2, address } => plain("ldrd", format!("{}, {}", regs([rt, rt2]), place(address))),
            Op::StorePair { rt, rt2, address } => plain("strd", format!("{}, {}", regs([rt, rt2]), place(address))),
            Op::Push(set) => self.stack(false, set),
            Op::Pop(set) => self.stack(true, set),

            Op::FloatUnary { op, precision, rd, rm } => {
                let mnemonic = match op {
                    FloatUnary::Mov => "vmov",
                    FloatUnary::Abs => "vabs",
                    FloatUnary::Neg => "vneg",
                    FloatUnary::Sqrt => "vsqrt",
                    FloatUnary::Ceil => "vrintp",
                    FloatUnary::Floor => "vrintm",
                    FloatUnary::Trunc => "vrintz",
                    FloatUnary::Nearest => "vrintn",
                };
                typed(mnemonic, precision, &[rd, rm], "")
            }
            Op::FloatBinary { op, precision, rd, rn, rm } => {
                typed(format!("v{}", lower(op)), precision, &[rd, rn, rm], "")
            }
            Op::FloatImm { precision, rd, bits } => {
                let value = match precision {
                    Precision::Single => f32::from_bits(bits as u32).into(),
                    Precision::Double => f64::from_bits(bits),
                };
                typed("vmov", precision, &[rd], &format!(", #{value:?}"))
            }
            Op::FloatCompare { precision, rn, rm: Some(rm) } => typed("vcmp", precision, &[rn, rm], ""),
            Op::FloatCompare { precision, rn, rm: None } => typed("vcmp", precision, &[rn], ", #0"),
            Op::FloatFlags => plain("vmrs", "APSR_nzcv, fpscr"),
            Op::ReadFloatModes(rt) => plain("vmrs", format!("{}, fpscr", reg(rt))),
            Op::WriteFloatModes(rt) => plain("vmsr", format!("fpscr, {}", reg(rt))),
            Op::Convert { op, precision, rd, rm } => {
                let (real, integer) =
                    (|precision| (float_type(precision), precision), |name| (name, Precision::Single));
                let (to, from) = match op {
                    Conversion::ToSigned => (integer(".s32"), real(precision)),
                    Conversion::ToUnsigned => (integer(".u32"), real(precision)),
                    Conversion::FromSigned => (real(precision), integer(".s32")),
                    Conversion::FromUnsigned => (real(precision), integer(".u32")),
                    Conversion::Widen => (real(Precision::Double), real(Precision::Single)),
                    Conversion::Narrow => (real(Precision::Single), real(Precision::Double)),
                    Conversion::ToF16 => (integer(".f16"), real(Precision::Single)),
                    Conversion::FromF16 => (real(Precision::Single), integer(".f16")),
                };
                let name = if matches!(op, Conversion::ToF16 | Conversion::FromF16) { "vcvtb" } else { "vcvt" };
                (name.into(), [to.0, from.0].concat(), format!("{}, {}", float(to.1, rd), float(from.1, rm)))
            }
            Op::Transfer { rd, rm } => plain("vmov", regs([rd, rm])),
            Op::ToDouble { rd, lo, hi } => plain("vmov", format!("{}, {}", double(rd), regs([lo, hi]))),
            Op::FromDouble { lo, hi, rm } => plain("vmov", format!("{}, {}", regs([lo, hi]), double(rm))),
            Op::FloatLoad { precision, rt, address } => {
                plain("vldr", format!("{}, {}", float(precision, rt), place(address)))
            }
            Op::FloatStore { precision, rt, address } => {
                plain("vstr", format!("{}, {}", float(precision, rt), place(address)))
            }

            Op::Call(Callee::Direct(callee), ref link) => plain("bl", format!("{callee}{}", operands(link))),
            Op::Call(Callee::Indirect(rm), ref link) => plain("blx", regs([rm]) + &operands(link)),
            Op::JumpTo(rm) => plain("bx", reg(rm)),
            Op::Undefined => plain("udf", "#0"),

            Op::Literal { rd, bits } => {
                plain(if FLOAT.contains(rd) { "vldr" } else { "ldr" }, format!("{}, ={bits:#x}", reg(rd)))
            }
            Op::DoubleLiteral { rd, bits } => plain("vldr", format!("{}, ={bits:#x}", double(rd))),
            Op::Address { rd, symbol: Symbol::Func(id), offset } => plain("adr", format!("{}, {id}+{offset}", reg(rd))),
            Op::Address { rd, symbol: Symbol::Data(id), offset } => plain("adr", format!("{}, {id}+{offset}", reg(rd))),
            Op::Label(block) => plain(format!("{block}:"), ""),
            Op::Jump(to) => plain("b", to),
            Op::JumpIf(cond, to) => plain(format!("b{}", lower(cond)), to),
            Op::JumpIfZero { zero, rn, to } => plain(if zero { "cbz" } else { "cbnz" }, format!("{}, {to}", reg(rn))),
            Op::JumpTable { index, ref targets } => {
                plain("tbb", format!("[pc, {}] @ {}", reg(index), list(targets.iter())))
            }
            Op::TailCall(callee) | Op::NearJump(callee) => plain("b", callee),
            Op::Trap(cond, trap) => plain(format!("b{}", suffix(cond)), format!("trap.{}", trap.name())),

            Op::Entry(ref link) => plain("entry", operands(link)),
            Op::Return(ref link) => plain("return", operands(link)),
            Op::ReturnCall(_, ref link) => plain("return_call", operands(link)),
            Op::Raise(ref link) => plain("raise", operands(link)),
            Op::Branch(cond) => plain("branch", lower(cond)),
            Op::Switch { index, ref table } => plain("switch", format!("{}, [{}]", reg(index), list(table.iter()))),
            Op::Select { cond, rd, then, otherwise } => {
                plain("select", format!("{}, {} ? {} : {}", reg(rd), lower(cond), operand(then), operand(otherwise)))
            }
            Op::FloatSelect { cond, precision, rd, then, otherwise } => {
                let choice =
                    format!(", {} ? {} : {}", lower(cond), float(precision, then), float(precision, otherwise));
                typed("select", precision, &[rd], &choice)
            }
            Op::Constant { rd, bits } => plain("constant", with(rd, Operand::Imm(bits))),
            Op::StackAddress { rd, area, offset } => plain("add", format!("{}, {}, #{offset}", reg(rd), lower(area))),
            Op::Anchor { rd, offset } => plain("anchor", with(rd, Operand::Imm(offset))),
            Op::Fuel(op) => plain("fuel", format!("{op:?}")),
            Op::Check { rn, offset, limit, .. } => {
                plain("check", format!("{}, #{limit}", with(rn, Operand::Imm(offset.into()))))
            }
            Op::JoinSingles { rd, tied, high } => plain("join", format!("{}, {}", double(rd), regs([tied, high]))),
            Op::SplitDouble { rd, rm, high } => {
                plain(if high { "high" } else { "low" }, format!("{}, {}", reg(rd), double(rm)))
            }
        }
    }
}
