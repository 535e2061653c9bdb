//! Where arguments and results lie, under the AAPCS and under the private convention.
//!
//! The private convention passes up to seven words in r0 to r6, with no alignment of pairs. Argument and result
//! registers are caller-saved. A function that makes a tail call also clobbers whatever its callee clobbers.

use planish_ir::{Convention, Program, Signature, Type};
use planish_mach::convention::{self, Abi as _, CallLayout, Location};
use planish_mach::{Class, Reg, RegSet};
use rustc_hash::FxHashMap;

use crate::regs::{CORE, IP, LR, r, s};
use crate::{Cpu, FloatAbi, Fpu};

const SCRATCH: RegSet =
    RegSet::range(r(0), r(3)).union(RegSet::of(IP)).union(RegSet::of(LR)).union(RegSet::range(s(0), s(15)));

/// How many core registers take arguments.
pub const C_WORDS: u8 = 4;

impl Cpu {
    /// The same for the private convention. Thumb-1 keeps a low register for the target of an indirect call.
    pub(crate) fn private_words(&self) -> u8 {
        if self.architecture.is_thumb1() { 6 } else { 7 }
    }

    /// The class of the registers that hold a value of type `ty`. A 64-bit one takes two of [`Class::Int`].
    pub fn class_of(&self, ty: Type) -> Class {
        match ty {
            Type::F32 if self.fpu != Fpu::None => Class::Single,
            Type::F64 if self.fpu == Fpu::V5Double => Class::Double,
            _ => Class::Int,
        }
    }
}

/// The conventions of one program on one core.
pub struct Abi {
    pub cpu: Cpu,
    /// The extra registers that functions of each signature clobber because of their tail calls.
    inherited: FxHashMap<Signature, RegSet>,
}

impl Abi {
    pub fn new(program: &Program, cpu: Cpu) -> Abi {
        let mut callers: FxHashMap<&Signature, Vec<&Signature>> = FxHashMap::default();
        for (id, body) in program.functions() {
            let caller = &program.declarations[id].signature;
            body.tail_calls().for_each(|call| callers.entry(program.signature_of(call)).or_default().push(caller));
        }
        let mut abi = Abi { cpu, inherited: FxHashMap::default() };
        let mut pending: Vec<&Signature> = callers.keys().copied().collect();
        while let Some(callee) = pending.pop() {
            for &caller in callers.get(callee).into_iter().flatten() {
                let more = abi.layout(callee).clobbers - abi.layout(caller).clobbers;
                if !more.is_empty() {
                    *abi.inherited.entry(caller.clone()).or_default() |= more;
                    pending.push(caller);
                }
            }
        }
        abi
    }
}

impl convention::Abi for Abi {
    const CALL_TARGET: Reg = IP;
    const TAIL_CALL_TARGET: Reg = IP;
    const RETURN_ADDRESS: Option<Reg> = Some(LR);
    const TRAP_CODE: Reg = r(0);

    /// A double in float registers is named by the first of its two singles.
    fn layout(&self, signature: &Signature) -> CallLayout {
        let mut layout = plain_layout(signature, &self.cpu);
        if let Some(&more) = self.inherited.get(signature) {
            layout.clobbers |= more;
        }
        layout
    }
}

fn plain_layout(signature: &Signature, cpu: &Cpu) -> CallLayout {
    let mut stack = 0;
    let preserved = if signature.convention == Convention::Preserving { CORE - RegSet::of(LR) } else { RegSet::EMPTY };
    let mut clobbers = SCRATCH - preserved;
    let mut place = |types: &[Type]| {
        let mut free = Free { core: 0, singles: 0xffff, stack };
        let locations: Vec<Location> = (types.iter())
            .map(|&ty| match signature.convention {
                Convention::Private | Convention::Preserving => free.private(ty, cpu),
                Convention::C => free.aapcs(ty, cpu),
            })
            .collect();
        clobbers |= (0..free.core).map(r).collect();
        stack = free.stack;
        locations
    };
    let (params, results) = (place(&signature.params), place(&signature.results));
    CallLayout { params, results, stack_bytes: stack, clobbers }
}

struct Free {
    core: u8,
    /// A bit for each of s0 to s15.
    singles: u16,
    stack: u32,
}

impl Free {
    fn private(&mut self, ty: Type, cpu: &Cpu) -> Location {
        let found = match cpu.class_of(ty) {
            Class::Int => self.core(ty, cpu.private_words()),
            // Where there are doubles, a function may allocate only whole double registers.
            Class::Single | Class::Double | Class::Vector => self.float(if cpu.fpu == Fpu::V5Double { 2 } else { 1 }),
        };
        found.unwrap_or_else(|| self.stack(ty, 4))
    }

    /// Stage C of the AAPCS's parameter passing, for fundamental types.
    fn aapcs(&mut self, ty: Type, cpu: &Cpu) -> Location {
        let words = (ty.bytes() / 4) as u8;
        if ty.is_float() && cpu.float_abi == FloatAbi::Hard {
            return self.float(words).unwrap_or_else(|| {
                self.singles = 0;
                self.stack(ty, ty.bytes())
            });
        }
        self.core = self.core.next_multiple_of(words);
        self.core(ty, C_WORDS).unwrap_or_else(|| self.stack(ty, ty.bytes()))
    }

    fn core(&mut self, ty: Type, count: u8) -> Option<Location> {
        let (first, words) = (self.core, (ty.bytes() / 4) as u8);
        (first + words <= count).then(|| {
            self.core += words;
            if words == 2 { Location::Pair(r(first), r(first + 1)) } else { Location::Reg(r(first)) }
        })
    }

    fn float(&mut self, singles: u8) -> Option<Location> {
        let mask = (1 << singles) - 1;
        let first = (0..16).step_by(singles.into()).find(|first| self.singles >> first & mask == mask)?;
        self.singles &= !(mask << first);
        Some(Location::Reg(s(first)))
    }

    fn stack(&mut self, ty: Type, align: u32) -> Location {
        let offset = self.stack.next_multiple_of(align);
        self.stack = offset + ty.bytes();
        Location::Stack(offset)
    }
}
