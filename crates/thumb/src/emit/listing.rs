//! The assembled program as source for the GNU assembler, which makes the same code of it.

use std::collections::BTreeMap;
use std::fmt::{Formatter, Result, from_fn};

use planish_ir::{FuncId, Symbol};
use planish_mach::link::{self, Names, Notes, SectionLayout, Target};
use rustc_hash::FxHashSet;

use super::body::{Body, Exit, Form, Label, Literal, Piece};
use super::dialect::Dialect;
use super::print::{as_encoded, float, reg, suffix};
use super::veneers::Item;
use super::write::style;
use super::{Context, Encoding};
use crate::inst::{Callee, Cond, Inst, Op};
use crate::regs::{FLOAT, LOW};
use crate::{Architecture, Cpu, Fpu};

pub fn listing(bodies: &[Body], items: &[Item], layout: &SectionLayout, context: &Context) -> String {
    let preamble = from_fn(|f| preamble(context.cpu, f)).to_string();
    link::listing(context.program, &style(Dialect::of(context.cpu.architecture)), layout, &preamble, |at, names, f| {
        match items[at] {
            Item::Function { index, ref veneers } => {
                let (id, ref insts) = context.assembly.functions[index];
                let notes = Notes::new(context.program, id, &context.assembly.origins, "@");
                Function { names, number: index, body: &bodies[index], insts, veneers }.write(notes, f)
            }
            Item::Veneer(to) => writeln!(f, "\tb.w {}", names.of(Target::Symbol(Symbol::Func(to)))),
        }
    })
}

fn preamble(cpu: &Cpu, f: &mut Formatter) -> Result {
    let (architecture, has_extensions) = match cpu.architecture {
        Architecture::V6M => ("armv6s-m", false),
        Architecture::V8MBase => ("armv8-m.base", false),
        Architecture::V7M => ("armv7-m", false),
        Architecture::V7EM => ("armv7e-m", false),
        Architecture::V8MMain => ("armv8-m.main", true),
        Architecture::V81MMain => ("armv8.1-m.main", true),
    };
    let fpu = match cpu.fpu {
        Fpu::None => "softvfp",
        Fpu::V4Single => "fpv4-sp-d16",
        Fpu::V5Single => "fpv5-sp-d16",
        Fpu::V5Double => "fpv5-d16",
    };
    writeln!(f, "\t.syntax unified\n\t.arch {architecture}")?;
    if has_extensions && cpu.dsp {
        writeln!(f, "\t.arch_extension dsp")?;
    }
    writeln!(f, "\t.fpu {fpu}\n\t.thumb")?;
    cpu.arm_target().attributes().try_for_each(|(tag, value)| writeln!(f, "\t.eabi_attribute {tag}, {value}"))
}

struct Function<'a> {
    names: &'a Names<'a>,
    number: usize,
    body: &'a Body,
    insts: &'a [Inst],
    veneers: &'a BTreeMap<FuncId, FuncId>,
}

impl Function<'_> {
    fn target(&self, function: FuncId) -> String {
        self.names.of(Target::Symbol(Symbol::Func(function)))
    }

    fn label(&self, label: Label) -> String {
        self.names.label(self.number, label.0)
    }

    fn write(&self, mut notes: Notes, f: &mut Formatter) -> Result {
        let via = |piece: &Piece| if let Piece::Exit(exit) = piece { exit.via } else { None };
        let hosts: FxHashSet<Label> = self.body.slots.iter().filter_map(|slot| via(&slot.piece)).collect();
        for (index, slot) in self.body.slots.iter().enumerate() {
            let is_needed = |label: &Label| !matches!(slot.piece, Piece::Exit(_)) || hosts.contains(label);
            let label = slot.piece.label().filter(is_needed).map_or(String::new(), |it| self.label(it) + ":\n");
            let (before, within) = if slot.piece.skips_exit(self.body.dialect) { ("", &*label) } else { (&*label, "") };
            f.write_str(before)?;
            notes.write(f, slot.inst.map(|inst| inst as usize), from_fn(|f| self.piece(index, within, f)))?;
        }
        Ok(())
    }

    /// `within` defines the label of a jump that a branch skips.
    fn piece(&self, index: usize, within: &str, f: &mut Formatter) -> Result {
        let slot = &self.body.slots[index];
        let when = suffix(slot.when);
        let branch =
            |cond, target: &str, form, f: &mut Formatter| branch(self.body.dialect, cond, target, form, within, f);
        match slot.piece {
            Piece::Fixed(encoding) => {
                fixed(&self.insts[slot.inst.expect("only lowering fixes a piece") as usize], encoding, f)
            }
            Piece::It => {
                let first = self.body.it_block(index).next();
                let letter = |cond| if Some(cond) == first { 't' } else { 'e' };
                writeln!(f, "\ti{} {}", self.body.it_block(index).map(letter).collect::<String>(), suffix(first))
            }
            Piece::Label(_) => Ok(()),
            Piece::Branch { cond, to, form } => branch(cond, &self.label(to), form, f),
            Piece::BranchIfZero { zero, rn, to, form: None } => {
                writeln!(f, "\t{} {}, {}", if zero { "cbz" } else { "cbnz" }, reg(rn), self.label(to))
            }
            Piece::BranchIfZero { zero, rn, to, form: Some(form) } => {
                writeln!(f, "\tcmp.{} {}, #0", if LOW.contains(rn) { 'n' } else { 'w' }, reg(rn))?;
                branch(Some(if zero { Cond::Eq } else { Cond::Ne }), &self.label(to), form, f)
            }
            Piece::Table { index, ref targets, halfwords, dialect } => {
                let entry = if halfwords { "hword" } else { "byte" };
                writeln!(f, "{}1:", table_head(dialect, halfwords, &reg(index).to_string()))?;
                targets.iter().try_for_each(|&to| writeln!(f, "\t.{entry} ({} - 1b) / 2", self.label(to)))?;
                if !halfwords && !targets.len().is_multiple_of(2) { writeln!(f, "\t.byte 0") } else { Ok(()) }
            }
            Piece::Call(callee) => writeln!(f, "\tbl{when} {}", self.target(callee)),
            Piece::NearJump(to) => writeln!(f, "\tb.n {}", self.target(to)),
            Piece::Exit(exit @ Exit { cond, to, via, .. }) => {
                let target = match (via, self.veneers.get(&to)) {
                    (Some(via), _) => format!("{} @ {}", self.label(via), self.target(to)),
                    (None, Some(&veneer)) if cond.is_some() && !exit.far => self.target(veneer),
                    (None, _) => self.target(to),
                };
                branch(cond, &target, exit.form(), f)
            }
            Piece::Load { rt, literal, entry, wide } => {
                let mnemonic = match (FLOAT.contains(rt), wide) {
                    (true, _) => format!("vldr{when}"),
                    (false, true) => format!("ldr{when}.w"),
                    (false, false) => format!("ldr{when}.n"),
                };
                let entry = self.label(entry.expect("every load is given an entry"));
                writeln!(f, "\t{mnemonic} {}, {entry} @ {}", float(literal.precision(), rt), self.literal(literal))
            }
            Piece::AddPc { rd, .. } => writeln!(f, "\tadd{when} {}, pc", reg(rd)),

            Piece::Align => writeln!(f, "\t.balign 4"),
            Piece::Entry { literal, .. } => {
                writeln!(f, "\t.{} {}", if literal.size() == 8 { "quad" } else { "word" }, self.literal(literal))
            }
        }
    }

    fn literal(&self, literal: Literal) -> String {
        let plus = |offset: u32| if offset == 0 { String::new() } else { format!(" + {}", offset as i32) };
        match literal {
            Literal::Word(bits) => format!("{bits:#x}"),
            Literal::Double(bits) => format!("{bits:#x}"),
            Literal::Relative { symbol, offset, add } => {
                format!("{}{} - ({} + 4)", self.names.address(symbol), plus(offset), self.label(add))
            }
            Literal::Absolute { data, offset } => self.names.address(Symbol::Data(data)) + &plus(offset),
        }
    }
}

fn fixed(inst: &Inst, encoding: Encoding, f: &mut Formatter) -> Result {
    match inst.op {
        // Without the comment on its operands.
        Op::Call(Callee::Indirect(rm), _) => writeln!(f, "\tblx{} {}", suffix(inst.when), reg(rm)),
        _ => writeln!(f, "\t{}", as_encoded(inst, encoding)),
    }
}

fn table_head(dialect: Dialect, halfwords: bool, index: &str) -> String {
    let double = format!("\tlsls.n {index}, {index}, #1\n");
    let (first, size, shift) = if halfwords { (double.as_str(), 'h', ", lsl #1") } else { ("", 'b', "") };
    match dialect.is_thumb1() {
        true => format!(
            "{first}\tadd {index}, pc\n\tldr{size}.n {index}, [{index}, #6]\n{double}\tadd pc, {index}\n\tmov r8, r8\n"
        ),
        false => format!("\ttb{size} [pc, {index}{shift}]\n"),
    }
}

fn branch(dialect: Dialect, cond: Option<Cond>, target: &str, form: Form, within: &str, f: &mut Formatter) -> Result {
    match (cond, form) {
        (_, Form::Narrow) => writeln!(f, "\tb{}.n {target}", suffix(cond)),
        (None, _) => writeln!(f, "\t{} {target}", dialect.long_jump().1),
        (Some(cond), _) if dialect.is_thumb1() => {
            write!(f, "\tb{}.n 2f\n{within}", suffix(Some(cond.inverse())))?;
            branch(dialect, None, target, if form == Form::Far { Form::Wide } else { Form::Narrow }, "", f)?;
            writeln!(f, "2:")
        }
        (_, Form::Wide) => writeln!(f, "\tb{}.w {target}", suffix(cond)),
        (_, Form::Far) => writeln!(f, "\tit {0}\n\tb{0}.w {target}", suffix(cond)),
    }
}
