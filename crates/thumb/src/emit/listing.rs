//! The assembled unit as source for the GNU assembler, which makes the same code of it.

use std::collections::BTreeMap;
use std::fmt::{Formatter, Result, from_fn};

use planish_ir::{DataId, FuncId, Symbol};
use planish_mach::link::{Notes, make_plain, write_data};
use planish_object::Binding;
use rustc_hash::FxHashSet;

use super::body::{Body, Exit, Form, Label, Literal, Piece};
use super::layout::{Item, Layout, Section};
use super::link::{arm_target, symbol_of};
use super::print::{as_encoded, float, reg, suffix};
use super::{Code, Context, Encoding};
use crate::inst::{Callee, Cond, Inst, Op};
use crate::regs::{FLOAT, LOW};
use crate::{Architecture, Fpu};

pub fn listing(bodies: &[Body], layout: &Layout, context: &Context) -> String {
    let listing = Listing { names: names(layout, context), layout, context };
    from_fn(|f| listing.unit(bodies, f)).to_string()
}

/// A name for each placement. Local ones may be any text, so they are made plain and unique.
fn names(layout: &Layout, context: &Context) -> Vec<(String, Binding)> {
    let mut names: Vec<_> = layout.placements.iter().map(|placement| symbol_of(&placement.item, context)).collect();
    make_plain(&mut names, layout.imports.iter().map(|&id| &context.program.declarations[id].name));
    names
}

struct Listing<'a> {
    names: Vec<(String, Binding)>,
    layout: &'a Layout,
    context: &'a Context<'a>,
}

impl Listing<'_> {
    fn unit(&self, bodies: &[Body], f: &mut Formatter) -> Result {
        self.preamble(f)?;
        for section in Section::ALL {
            let members = self.layout.placements.iter().zip(&self.names);
            for (rank, (placement, (name, binding))) in members.filter(|(at, _)| at.section == section).enumerate() {
                if rank == 0 {
                    writeln!(f, "\n\t.section {}", section.name())?;
                }
                let (fill, kind) =
                    if matches!(placement.item, Item::Data(_)) { (", 0", "object") } else { ("", "function") };
                writeln!(f, "\n\t.balign {}{fill}\n\t.type {name}, %{kind}", placement.align)?;
                match binding {
                    Binding::Local => {}
                    Binding::Global => writeln!(f, "\t.global {name}\n.L.{name}:")?,
                    Binding::Weak => writeln!(f, "\t.weak {name}")?,
                }
                writeln!(f, "{name}:")?;
                match placement.item {
                    Item::Function { index, ref veneers } => {
                        let Code { id, ref insts } = self.context.unit.functions[index];
                        let notes = Notes::new(self.context.program, id, self.context.origins, "@");
                        Function { listing: self, number: index, body: &bodies[index], insts, veneers }
                            .write(notes, f)?;
                    }
                    Item::Veneer(to) => writeln!(f, "\tb.w {}", self.target(to))?,
                    Item::Data(id) => self.data(id, name, f)?,
                }
                writeln!(f, "\t.size {name}, . - {name}")?;
            }
        }
        Ok(())
    }

    fn preamble(&self, f: &mut Formatter) -> Result {
        let cpu = self.context.cpu;
        let (architecture, has_extensions) = match cpu.architecture {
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
        arm_target(cpu).attributes().try_for_each(|(tag, value)| writeln!(f, "\t.eabi_attribute {tag}, {value}"))
    }

    /// The symbol's name, or if an assembler would leave that to the linker and we do not, a label beside it.
    fn name(&self, symbol: Symbol) -> String {
        if let Symbol::Func(id) = symbol
            && self.context.needs_linker(id)
        {
            return self.context.program.declarations[id].name.clone();
        }
        match &self.names[self.layout.placement_of[&symbol]] {
            (name, Binding::Global) => format!(".L.{name}"),
            (name, Binding::Local | Binding::Weak) => name.clone(),
        }
    }

    fn target(&self, function: FuncId) -> String {
        self.name(Symbol::Func(function))
    }

    /// For use in a difference, to which the linker adds the Thumb bit but an assembler does not.
    fn address(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Func(id) if !self.context.needs_linker(id) => self.name(symbol) + " + 1",
            Symbol::Func(_) | Symbol::Data(_) => self.name(symbol),
        }
    }

    fn data(&self, id: DataId, name: &str, f: &mut Formatter) -> Result {
        write_data(&self.context.program.data[id].contents, name, |function| self.address(Symbol::Func(function)), f)
    }
}

struct Function<'a> {
    listing: &'a Listing<'a>,
    number: usize,
    body: &'a Body,
    insts: &'a [Inst],
    veneers: &'a BTreeMap<FuncId, usize>,
}

impl Function<'_> {
    fn label(&self, label: Label) -> String {
        format!(".L{}_{}", self.number, label.0)
    }

    fn write(&self, mut notes: Notes, f: &mut Formatter) -> Result {
        let via = |piece: &Piece| if let Piece::Exit(exit) = piece { exit.via } else { None };
        let hosts: FxHashSet<Label> = self.body.slots.iter().filter_map(|slot| via(&slot.piece)).collect();
        for (index, slot) in self.body.slots.iter().enumerate() {
            let is_needed = |label: &Label| !matches!(slot.piece, Piece::Exit(_)) || hosts.contains(label);
            if let Some(label) = slot.piece.label().filter(is_needed) {
                writeln!(f, "{}:", self.label(label))?;
            }
            notes.write(f, slot.inst.map(|inst| inst as usize), from_fn(|f| self.piece(index, f)))?;
        }
        Ok(())
    }

    fn piece(&self, index: usize, f: &mut Formatter) -> Result {
        let slot = &self.body.slots[index];
        let when = suffix(slot.when);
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
            Piece::Table { index, ref targets, halfwords } => {
                let (mnemonic, shift, entry) =
                    if halfwords { ("tbh", ", lsl #1", "hword") } else { ("tbb", "", "byte") };
                writeln!(f, "\t{mnemonic} [pc, {}{shift}]\n1:", reg(index))?;
                targets.iter().try_for_each(|&to| writeln!(f, "\t.{entry} ({} - 1b) / 2", self.label(to)))?;
                if !halfwords && !targets.len().is_multiple_of(2) { writeln!(f, "\t.byte 0") } else { Ok(()) }
            }
            Piece::Call(callee) => writeln!(f, "\tbl{when} {}", self.listing.target(callee)),
            Piece::Exit(exit @ Exit { cond, to, via, .. }) => {
                let target = match (via, self.veneers.get(&to)) {
                    (Some(via), _) => format!("{} @ {}", self.label(via), self.listing.target(to)),
                    (None, Some(&veneer)) if cond.is_some() && !exit.far => self.listing.names[veneer].0.clone(),
                    (None, _) => self.listing.target(to),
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
                format!("{}{} - ({} + 4)", self.listing.address(symbol), plus(offset), self.label(add))
            }
            Literal::Absolute { data, offset } => self.listing.name(Symbol::Data(data)) + &plus(offset),
        }
    }
}

fn fixed(inst: &Inst, encoding: Encoding, f: &mut Formatter) -> Result {
    match inst.op {
        // Without the comment on its linkage.
        Op::Call(Callee::Indirect(rm), _) => writeln!(f, "\tblx{} {}", suffix(inst.when), reg(rm)),
        _ => writeln!(f, "\t{}", as_encoded(inst, encoding)),
    }
}

fn branch(cond: Option<Cond>, target: &str, form: Form, f: &mut Formatter) -> Result {
    if form == Form::Far {
        writeln!(f, "\tit {}", suffix(cond))?;
    }
    writeln!(f, "\tb{}.{} {target}", suffix(cond), if form == Form::Narrow { 'n' } else { 'w' })
}
