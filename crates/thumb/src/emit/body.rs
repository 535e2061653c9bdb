//! A function during assembly: a sequence of pieces, some of whose lengths relaxation has yet to decide.

use planish_ir::{DataId, FuncId, Symbol};
use planish_mach::Reg;

use super::dialect::Dialect;
use super::encode::Encoding;
use crate::inst::{Cond, Precision};
use crate::regs::LOW;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// The forms of a branch, from the shortest. [`Dialect`] says what Thumb-1 has in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Narrow,
    Wide,
    /// A `b.w` under an `it`, which reaches farther than a `b<cond>.w`.
    Far,
}

impl Form {
    pub fn size(self) -> u32 {
        match self {
            Form::Narrow => 2,
            Form::Wide => 4,
            Form::Far => 6,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Word(u32),
    Double(u64),
    /// What the [`Piece::AddPc`] at `add` turns into the address of a symbol plus an offset.
    Relative {
        symbol: Symbol,
        offset: u32,
        add: Label,
    },
    Absolute {
        data: DataId,
        offset: u32,
    },
}

impl Literal {
    pub fn size(self) -> u32 {
        if self.precision() == Precision::Double { 8 } else { 4 }
    }

    pub fn precision(self) -> Precision {
        if matches!(self, Literal::Double(_)) { Precision::Double } else { Precision::Single }
    }
}

/// A branch to another function.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub cond: Option<Cond>,
    pub to: FuncId,
    /// A branch to a trap's stub has a label, so that other branches can chain through it.
    pub label: Option<Label>,
    /// If set, this branch is narrow and targets that other branch to the same stub.
    pub via: Option<Label>,
    /// Whether the branch needs [`Form::Far`] when it has no `via`.
    pub far: bool,
}

impl Exit {
    pub fn form(&self) -> Form {
        match self.via {
            Some(_) => Form::Narrow,
            None if self.far && self.cond.is_some() => Form::Far,
            None => Form::Wide,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Piece {
    Fixed(Encoding),
    /// An `it` for the slots that follow and have a condition.
    It,
    Label(Label),
    Branch {
        cond: Option<Cond>,
        to: Label,
        form: Form,
    },
    /// A `cbz` or `cbnz`, or with a `form`, a comparison and a branch.
    BranchIfZero {
        zero: bool,
        rn: Reg,
        to: Label,
        form: Option<Form>,
    },
    /// A `tbb` or `tbh` and its table.
    Table {
        index: Reg,
        targets: Box<[Label]>,
        halfwords: bool,
        dialect: Dialect,
    },
    Call(FuncId),
    NearJump(FuncId),
    Exit(Exit),
    /// Its `entry` is known once the pools are placed.
    Load {
        rt: Reg,
        literal: Literal,
        entry: Option<Label>,
        wide: bool,
    },
    AddPc {
        rd: Reg,
        label: Label,
    },
    /// Pads to a word.
    Align,
    Entry {
        literal: Literal,
        label: Label,
    },
}

impl Piece {
    pub fn label(&self) -> Option<Label> {
        match *self {
            Piece::Label(label) | Piece::AddPc { label, .. } | Piece::Entry { label, .. } => Some(label),
            Piece::Exit(exit) => exit.label,
            Piece::Fixed(_)
            | Piece::It
            | Piece::Branch { .. }
            | Piece::BranchIfZero { .. }
            | Piece::Table { .. }
            | Piece::Call(_)
            | Piece::NearJump(_)
            | Piece::Load { .. }
            | Piece::Align => None,
        }
    }

    /// Whether it is a branch that skips a jump to another function. Its label is then that jump's.
    pub fn skips_exit(&self, dialect: Dialect) -> bool {
        dialect.is_thumb1() && matches!(self, Piece::Exit(exit) if exit.form() == Form::Far)
    }

    pub fn size(&self, offset: u32) -> u32 {
        match *self {
            Piece::Fixed(encoding) => encoding.size(),
            Piece::It | Piece::NearJump(_) | Piece::AddPc { .. } | Piece::Load { wide: false, .. } => 2,
            Piece::Label(_) => 0,
            Piece::Branch { form, .. } => form.size(),
            Piece::BranchIfZero { form: None, .. } => 2,
            Piece::BranchIfZero { rn, form: Some(form), .. } => form.size() + if LOW.contains(rn) { 2 } else { 4 },
            Piece::Table { ref targets, halfwords, dialect, .. } => {
                dialect.table_head_bytes(halfwords) + (targets.len() << u8::from(halfwords)).next_multiple_of(2) as u32
            }
            Piece::Call(_) | Piece::Load { wide: true, .. } => 4,
            Piece::Exit(exit) => exit.form().size(),
            Piece::Align => offset & 2,
            Piece::Entry { literal, .. } => literal.size(),
        }
    }

    /// The largest size that relaxation can give the piece.
    pub fn largest_size(&self) -> u32 {
        match *self {
            Piece::Branch { cond: None, .. } | Piece::Exit(Exit { cond: None, .. }) | Piece::Load { .. } => 4,
            Piece::Branch { .. } | Piece::Exit(_) => Form::Far.size(),
            Piece::BranchIfZero { .. } => 4 + Form::Far.size(),
            Piece::Table { ref targets, dialect, .. } => dialect.table_head_bytes(true) + 2 * targets.len() as u32,
            Piece::Align => 2,
            Piece::Fixed(_)
            | Piece::It
            | Piece::Label(_)
            | Piece::Call(_)
            | Piece::NearJump(_)
            | Piece::AddPc { .. }
            | Piece::Entry { .. } => self.size(0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub piece: Piece,
    /// Its condition, if it lies in an `it` block.
    pub when: Option<Cond>,
    /// Whether control never passes from it to the next slot.
    pub is_barrier: bool,
    /// The index of the instruction that the piece was lowered from.
    pub inst: Option<u32>,
}

impl From<Piece> for Slot {
    fn from(piece: Piece) -> Slot {
        let is_barrier = matches!(
            piece,
            Piece::Branch { cond: None, .. }
                | Piece::Exit(Exit { cond: None, .. })
                | Piece::Table { .. }
                | Piece::NearJump(_)
        );
        Slot { piece, when: None, is_barrier, inst: None }
    }
}

/// A place between two slots where something can be put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Control never falls through the gap.
    Free,
    NeedsBranch,
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    pub dialect: Dialect,
    pub slots: Vec<Slot>,
    /// The offset of each slot, and of the end, as last measured.
    pub offsets: Vec<u32>,
    /// The offset of each label, likewise.
    pub labels: Vec<u32>,
}

impl Body {
    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn offset_of(&self, label: Label) -> u32 {
        self.labels[label.0 as usize]
    }

    pub fn measure(&mut self) {
        self.offsets.clear();
        let mut offset = 0;
        for Slot { piece, .. } in &self.slots {
            self.offsets.push(offset);
            if let Some(label) = piece.label() {
                self.labels[label.0 as usize] = offset + if piece.skips_exit(self.dialect) { 2 } else { 0 };
            }
            offset += piece.size(offset);
        }
        self.offsets.push(offset);
    }

    pub fn size(&self) -> u32 {
        self.offsets[self.slots.len()]
    }

    /// The offset of each instruction.
    pub fn starts(&self) -> Vec<u32> {
        let mut last = None;
        let is_first =
            |(slot, _): &(&Slot, _)| slot.inst.is_some() && std::mem::replace(&mut last, slot.inst) != slot.inst;
        self.slots.iter().zip(self.offsets.iter().copied()).filter(is_first).map(|(_, offset)| offset).collect()
    }

    /// The conditions of the block that the `it` in this slot opens.
    pub fn it_block(&self, index: usize) -> impl Iterator<Item = Cond> {
        self.slots[index + 1..].iter().map_while(|slot| slot.when)
    }

    /// The gap before a slot, or at the end. There is none in an `it` block, nor between a label and its code.
    pub fn gap(&self, index: usize) -> Option<Gap> {
        let Some(next) = self.slots.get(index) else { return Some(Gap::Free) };
        let previous = &self.slots[index.checked_sub(1)?];
        if next.when.is_some() || matches!(previous.piece, Piece::Label(_)) {
            return None;
        }
        Some(if previous.is_barrier { Gap::Free } else { Gap::NeedsBranch })
    }

    /// Inserts each group of pieces before the slot of its index, with a branch around it if control falls through.
    pub fn insert(&mut self, mut groups: Vec<(usize, Vec<Piece>)>) {
        groups.sort_by_key(|&(index, _)| index);
        let needs_branch = |&(index, _): &(usize, _)| self.gap(index) != Some(Gap::Free);
        let branches: Vec<bool> = groups.iter().map(needs_branch).collect();
        let mut old = std::mem::take(&mut self.slots).into_iter();
        let mut moved = 0;
        for ((index, pieces), needs_branch) in groups.into_iter().zip(branches) {
            self.slots.extend(old.by_ref().take(index - moved));
            moved = index;
            let past = needs_branch.then(|| self.new_label());
            let branch = past.map(|to| Piece::Branch { cond: None, to, form: Form::Narrow });
            self.slots.extend(branch.into_iter().chain(pieces).chain(past.map(Piece::Label)).map(Slot::from));
        }
        self.slots.extend(old);
    }
}
