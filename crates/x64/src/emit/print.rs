//! Instructions as text, in Intel's syntax.

use std::fmt::{self, Debug, Display, Formatter};

use planish_ir::Symbol;
use planish_mach::Reg;

use crate::inst::Size::{Byte, Dword, Qword, Word};
use crate::inst::{Base, Callee, Cond, FloatUnary, Inst, Mem, Operand, PAGE_BYTES, Precision, Size, Target};
use crate::regs::{FLOAT, GENERAL};

/// The variants of operations and conditions are named as in the mnemonics.
pub fn name(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn reg(reg: Reg, size: Size) -> String {
    const STEMS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    let number = reg.index();
    match (STEMS.get(number), size) {
        _ if FLOAT.contains(reg) => format!("xmm{}", number - 16),
        _ if !GENERAL.contains(reg) => format!("{reg:?}"),
        (Some(stem), Byte) => format!("{}l", stem.trim_end_matches('x')),
        (Some(stem), Word) => (*stem).into(),
        (Some(stem), Dword) => format!("e{stem}"),
        (Some(stem), Qword) => format!("r{stem}"),
        (None, Byte) => format!("r{number}b"),
        (None, Word) => format!("r{number}w"),
        (None, Dword) => format!("r{number}d"),
        (None, Qword) => format!("r{number}"),
    }
}

fn jump(cond: Option<Cond>) -> String {
    cond.map_or("jmp".into(), |cond| format!("j{}", name(cond)))
}

pub fn letter(precision: Precision) -> char {
    if precision == Precision::Double { 'd' } else { 's' }
}

/// Prints instructions, with the names that `target` gives.
pub struct Printer<'a> {
    pub target: &'a dyn Fn(Target) -> String,
}

/// A name that is unique within one function.
pub fn plain_name(target: Target) -> String {
    match target {
        Target::Symbol(Symbol::Func(id)) => id.to_string(),
        Target::Symbol(Symbol::Data(id)) => id.to_string(),
        Target::Trap(trap) => trap.name().into(),
        Target::Block(block) => block.to_string(),
        Target::Landmark(landmark) => landmark.name().into(),
        Target::Literal(bits) => format!("literal_{bits:x}"),
        Target::Vector(number) => format!("vector{number}"),
        Target::Table(number) => format!("table{number}"),
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer { target: &plain_name }.text(self))
    }
}

impl Printer<'_> {
    fn name_of(&self, target: Target) -> String {
        (self.target)(target)
    }

    pub(super) fn address(&self, mem: Mem) -> String {
        let base = match mem.base {
            Base::None => None,
            Base::Reg(base) => Some(reg(base, Qword)),
            Base::Stack(area) => Some(name(area)),
            Base::Rip(target) => Some(format!("rip + {}", self.name_of(target))),
        };
        let index = mem.index.map(|(index, shift)| format!("{}*{}", reg(index, Qword), 1u64 << (shift & 63)));
        let terms = base.into_iter().chain(index).collect::<Vec<_>>().join(" + ");
        match mem.offset {
            offset if terms.is_empty() => format!("[{offset}]"),
            0 => format!("[{terms}]"),
            offset => format!("[{terms} {} {}]", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
        }
    }

    pub(super) fn operand(&self, operand: Operand, size: Size) -> String {
        match operand {
            Operand::Reg(own) => reg(own, size),
            Operand::Mem(mem) => format!("{} ptr {}", name(size), self.address(mem)),
            Operand::Imm(value) => value.to_string(),
        }
    }

    fn line(&self, mnemonic: &str, size: Size, operands: &[Operand]) -> String {
        let operands: Vec<String> = operands.iter().map(|&operand| self.operand(operand, size)).collect();
        format!("{mnemonic} {}", operands.join(", "))
    }

    /// The operand that the result overwrites is shown only while the two differ.
    fn in_place(&self, mnemonic: &str, size: Size, dst: Reg, a: Reg, rest: &[Operand]) -> String {
        let first = [dst, a].map(Operand::Reg);
        self.line(mnemonic, size, &[&first[usize::from(dst == a)..], rest].concat())
    }

    fn scalar(&self, stem: &str, precision: Precision, operands: &[Operand]) -> String {
        self.line(&format!("v{stem}s{}", letter(precision)), precision.size(), operands)
    }

    pub fn text(&self, inst: &Inst) -> String {
        use Operand::{Imm, Mem as M, Reg as R};
        match *inst {
            Inst::Move { size, dst, src } => self.line("mov", size, &[R(dst), src]),
            Inst::Extend { signed, from, size, dst, src } => {
                let mnemonic = match (signed, from >= Dword) {
                    (false, false) => "movzx",
                    (false, true) => "mov",
                    (true, false) => "movsx",
                    (true, true) => "movsxd",
                };
                format!("{mnemonic} {}, {}", reg(dst, if signed { size } else { Dword }), self.operand(src, from))
            }
            Inst::Widen { dst, src } => format!("widen {}, {}", reg(dst, Qword), reg(src, Dword)),
            Inst::Constant { dst, bits } if bits <= u32::MAX.into() => format!("mov {}, {bits}", reg(dst, Dword)),
            Inst::Constant { dst, bits } => format!("mov {}, {}", reg(dst, Qword), bits as i64),
            Inst::Zero(dst) => self.line("xor", Dword, &[R(dst), R(dst)]),
            Inst::Store { size, to, src } => self.line("mov", size, &[M(to), src]),
            Inst::LoadSwapped { size, dst, from } => self.line("movbe", size, &[R(dst), M(from)]),
            Inst::StoreSwapped { size, to, src } => self.line("movbe", size, &[M(to), R(src)]),
            Inst::Lea { size, dst, address } => format!("lea {}, {}", reg(dst, size), self.address(address)),
            Inst::Alu { op, size, dst, a, b } => self.in_place(&name(op), size, dst, a, &[b]),
            Inst::Update { op, size, at, src } => self.line(&name(op), size, &[M(at), src]),
            Inst::Mul { size, dst, a, b } => self.in_place("imul", size, dst, a, &[b]),
            Inst::MulImm { size, dst, src, by } => self.line("imul", size, &[R(dst), src, Imm(by)]),
            Inst::MulHigh { signed: true, a, .. } => self.line("imul", Qword, &[R(a)]),
            Inst::MulHigh { signed: false, dst, b, .. } => self.line("mulx", Qword, &[R(dst), R(dst), R(b)]),
            Inst::Divide { signed: false, size, b, .. } => self.line("xor edx, edx; div", size, &[R(b)]),
            Inst::Divide { signed: true, size, b, .. } => {
                self.line(if size == Qword { "cqo; idiv" } else { "cdq; idiv" }, size, &[R(b)])
            }
            Inst::Unary { op, size, dst, src } => self.in_place(&name(op), size, dst, src, &[]),
            Inst::Bits { op, size, dst, src } => self.line(&name(op), size, &[R(dst), src]),
            Inst::AndNot { size, dst, inverted, src } => self.line("andn", size, &[R(dst), R(inverted), src]),
            Inst::Shift { op, size, dst, src, count } => self.in_place(&name(op), size, dst, src, &[Imm(count.into())]),
            Inst::ShiftBy { op, size, dst, src, count } => self.line(&(name(op) + "x"), size, &[R(dst), src, R(count)]),
            Inst::RotateRight { size, dst, src, count } => self.line("rorx", size, &[R(dst), src, Imm(count.into())]),
            Inst::Compare { size, a, b } => self.line("cmp", size, &[a, b]),
            Inst::Test { size, a, b } => self.line("test", size, &[a, b]),
            Inst::BitTest { size, src, bit } => self.line("bt", size, &[R(src), bit]),
            Inst::SetIf { cond, dst, zero } => self.in_place(&format!("set{}", name(cond)), Byte, dst, zero, &[]),
            Inst::Select { cond, size, dst, then, otherwise } => {
                self.in_place(&format!("cmov{}", name(cond)), size, dst, otherwise, &[then])
            }

            Inst::FloatMove { dst, src: R(src), .. } => self.line("vmovaps", Qword, &[R(dst), R(src)]),
            Inst::FloatMove { precision, dst, src } => self.scalar("mov", precision, &[R(dst), src]),
            Inst::FloatStore { precision, to, src } => self.scalar("mov", precision, &[M(to), R(src)]),
            Inst::FloatZero { dst, .. } => self.line("vxorps", Qword, &[R(dst); 3]),
            Inst::FloatAlu { op, precision, dst, a, b } => self.scalar(&name(op), precision, &[R(dst), R(a), b]),
            Inst::FloatLogic { op, dst, a, b, .. } => {
                self.line(&format!("v{}ps", name(op)), Qword, &[dst, a, b].map(R))
            }
            Inst::FloatUnary { op, precision, dst, src } => {
                let regs = [dst, src, src].map(R);
                let round = |mode| format!("{}, {mode}", self.scalar("round", precision, &regs));
                match op {
                    FloatUnary::Sqrt => self.scalar("sqrt", precision, &regs),
                    FloatUnary::Convert => {
                        self.scalar(&format!("cvts{}2", letter(precision.other())), precision, &regs)
                    }
                    FloatUnary::Nearest => round(8),
                    FloatUnary::Floor => round(9),
                    FloatUnary::Ceil => round(10),
                    FloatUnary::Trunc => round(11),
                }
            }
            Inst::FloatMask { predicate, precision, dst, a, b } => {
                self.scalar(&format!("cmp{}", name(predicate)), precision, &[R(dst), R(a), b])
            }
            Inst::Blend { precision, dst, mask, then, otherwise } => {
                self.line(&format!("vblendvp{}", letter(precision)), Qword, &[dst, otherwise, then, mask].map(R))
            }
            Inst::FloatCompare { precision, a, b } => self.scalar("ucomi", precision, &[R(a), b]),
            Inst::FloatSelect { cond, dst, then, otherwise, .. } => {
                let copy = self.in_place("vmovaps", Qword, dst, otherwise, &[R(then)]);
                format!("{} 1f; {copy}; 1:", jump(Some(cond.inverse())))
            }
            Inst::ToInt { precision, size, dst, src } => {
                self.line(&format!("vcvtts{}2si", letter(precision)), size, &[R(dst), R(src)])
            }
            Inst::ToFloat { precision, size, dst, lanes, src } => {
                self.line(&format!("vcvtsi2s{}", letter(precision)), size, &[dst, lanes, src].map(R))
            }
            Inst::FloatBits { precision, dst, src } | Inst::FloatOfBits { precision, dst, src } => {
                let mnemonic = if precision == Precision::Double { "vmovq" } else { "vmovd" };
                self.line(mnemonic, precision.size(), &[R(dst), R(src)])
            }
            Inst::Vector(inst) => self.vector(inst),

            Inst::Call(Callee::Direct(id), _) => format!("call {}", self.name_of(Target::Symbol(Symbol::Func(id)))),
            Inst::Call(Callee::Indirect(code), _) => self.line("call", Qword, &[R(code)]),
            Inst::TailCall(Callee::Direct(id)) => format!("jmp {}", self.name_of(Target::Symbol(Symbol::Func(id)))),
            Inst::Trap(cond, trap) => format!("{} {}", jump(cond), self.name_of(Target::Trap(trap))),
            Inst::Jump(cond, to) => format!("{} {}", jump(cond), self.name_of(Target::Block(to))),
            Inst::Switch { index, .. } | Inst::JumpTable { index, .. } => self.line("notrack jmp", Qword, &[R(index)]),
            Inst::TailCall(Callee::Indirect(target)) => self.line("jmp", Qword, &[R(target)]),
            Inst::ReadFloatModes(dst) => {
                format!("stmxcsr dword ptr [rsp - 8]; {}, dword ptr [rsp - 8]", self.line("mov", Dword, &[R(dst)]))
            }
            Inst::WriteFloatModes(src) => {
                format!("{}; ldmxcsr dword ptr [rsp - 8]", self.line("mov dword ptr [rsp - 8],", Dword, &[R(src)]))
            }
            Inst::LandingPad => "endbr64".into(),
            Inst::Branch(cond) => jump(Some(cond)),
            Inst::Label(block) => self.name_of(Target::Block(block)) + ":",
            Inst::Align(bytes) => format!(".balign {bytes}"),
            Inst::Push(from) => self.line("push", Qword, &[from]),
            Inst::Pop(to) => self.line("pop", Qword, &[to]),
            Inst::Probe(pages) => format!(
                "lea r11, [rsp - {}]; 1: sub rsp, {PAGE_BYTES}; test dword ptr [rsp], eax; cmp rsp, r11; jne 1b",
                u64::from(pages) * u64::from(PAGE_BYTES)
            ),
            Inst::Entry(_) => "entry".into(),
            Inst::Return(_) => "return".into(),
            Inst::ReturnCall(..) => "return_call".into(),
            Inst::Raise(_) => "raise".into(),
            Inst::Ret => "ret".into(),
            Inst::Undefined => "ud2".into(),
            Inst::Cpuid => "cpuid".into(),
            Inst::Xgetbv => "xgetbv".into(),
        }
    }
}
