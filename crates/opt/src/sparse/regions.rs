//! Gives the accesses of hot blocks a quick path, on which one look-up in the cache serves a whole group.
//!
//! A hit shows that all the group's bytes are in bounds and have RAM, so its checks go too. Groups that overlap form a
//! region. A miss goes on at the same point of a cold copy of the region, which keeps every check and calls the runtime
//! for each access. So traps stay exact, and since only the runtime moves anything, no translation is ever stale.
//!
//! Loads may read flash, and move nothing. Groups of them get regions of their own afterward, and then lone ones, so that
//! a miss does not slow its neighbours.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Args, Block, Builder, Edge, Function, Op, Origin, SparseMemory, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::calls::call;
use super::constants::try_flash_first;
use super::groups::{self, Group, Member, Windows};
use super::reuse::{LookUps, reuse};
use super::{is_sparse, point_at, require_hit, translate};
use crate::edit::{Copier, Expansion, expand, use_counts};

/// What a group does, by how likely it is to miss time after time.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Risk {
    Writes,
    Loads,
    LoneLoad,
}

impl Risk {
    fn of(accesses: &[Op]) -> Risk {
        match accesses {
            [Op::Load(_)] => Risk::LoneLoad,
            _ if accesses.iter().all(|op| matches!(op, Op::Load(_))) => Risk::Loads,
            _ => Risk::Writes,
        }
    }
}

pub fn add_quick_paths(function: &mut Function, memory: &SparseMemory) {
    if !function.ops().any(is_sparse) {
        return;
    }
    extend_after_loading(function);
    try_flash_first(function, memory);
    let (mut rare, mut look_ups) = (function.rare_blocks(), LookUps::default());
    let windows = Windows::of(function, &rare);
    for round in [Risk::Writes, Risk::Loads, Risk::LoneLoad] {
        let mut uses = use_counts(function);
        for block in function.blocks.keys() {
            if rare[block] {
                continue;
            }
            let insts = function.blocks[block].insts.clone();
            let mut groups = groups::find(function, &windows, &insts);
            groups.retain(|group| Risk::of(&Vec::from_iter(group.accesses(function, &insts))) <= round);
            if groups.is_empty() {
                continue;
            }
            // Each member will use its base, wherever that is defined.
            groups.iter().filter_map(|group| group.base).for_each(|base| uses[base] += 1);
            let term = std::mem::take(&mut function.blocks[block].term);
            function.blocks[block].insts.clear();
            let builder = Builder::new(function, block);
            let mut splitter = Splitter { builder, memory, look_ups: &mut look_ups, uses: &mut uses, rare: &mut rare };
            splitter.split(&insts, &groups);
            let last = splitter.builder.block;
            (function.blocks[last].term, function.origin) = (term, Origin::NONE);
        }
    }
    reuse(function, memory, &look_ups, &rare);
}

/// Makes each narrow load of an i64 a load of a word and an extension, which can then follow its region.
fn extend_after_loading(function: &mut Function) {
    expand(function, |builder, inst| match (builder.function.op(inst), builder.function.ty(inst)) {
        (op @ Op::Load(access), Type::I64) if is_sparse(op) && access.bytes < 8 => {
            let narrow = Access { signed: access.signed && access.bytes < 4, ..access };
            let word = builder.load(Type::I32, narrow, builder.function.args(inst)[0]);
            Expansion::Into(builder.inst(if access.signed { Op::ExtendS } else { Op::ExtendU }, Type::I64, &[word]))
        }
        _ => Expansion::Keep,
    });
}

struct Splitter<'a> {
    builder: Builder<'a>,
    memory: &'a SparseMemory,
    look_ups: &'a mut LookUps,
    /// Once a region has taken off its own, a value's uses that lie after it.
    uses: &'a mut SecondaryMap<Value, u32>,
    rare: &'a mut SecondaryMap<Block, bool>,
}

/// One version of a region.
struct Path {
    block: Block,
    copier: Copier,
}

impl Splitter<'_> {
    fn split(&mut self, insts: &[Value], mut groups: &[Group]) {
        let mut done = 0;
        while let Some(first) = groups.first() {
            let (mut positions, mut count) = (first.positions(), 1);
            while let Some(next) = groups.get(count).map(Group::positions).filter(|next| next.start < positions.end) {
                (positions.end, count) = (positions.end.max(next.end), count + 1);
            }
            self.builder.function.blocks[self.builder.block].insts.extend(&insts[done..positions.start]);
            self.region(&insts[positions.clone()], positions.start, &groups[..count]);
            (done, groups) = (positions.end, &groups[count..]);
        }
        self.builder.function.blocks[self.builder.block].insts.extend(&insts[done..]);
    }

    /// `first` is the position of the first instruction in its block.
    fn region(&mut self, insts: &[Value], first: usize, groups: &[Group]) {
        let mut last_use = FxHashMap::default();
        for (at, &inst) in insts.iter().enumerate() {
            for &arg in self.builder.function.args(inst) {
                last_use.insert(arg, at);
            }
        }
        let mut members = vec![Vec::new(); insts.len()];
        for (index, group) in groups.iter().enumerate() {
            group.members.iter().for_each(|&member| members[member.position - first].push((index, member)));
            last_use.extend(group.base.map(|base| (base, usize::MAX)));
        }
        let mut inner_uses: FxHashMap<Value, u32> = FxHashMap::default();
        for &arg in insts.iter().flat_map(|&inst| self.builder.function.args(inst)) {
            *inner_uses.entry(arg).or_default() += 1;
        }
        let outlives = |inst: &Value| self.uses[*inst] > inner_uses.get(inst).copied().unwrap_or(0);
        // An extension is made after the join, where its users can see it: a product of two takes one instruction.
        let function = &*self.builder.function;
        let is_extension = |inst: &Value| matches!(function.op(*inst), Op::ExtendS | Op::ExtendU);
        let extensions = Vec::from_iter(insts.iter().copied().filter(outlives).filter(is_extension));
        let is_extended = |inst: &Value| extensions.iter().any(|&extension| function.args(extension)[0] == *inst);
        let is_result = |inst: &Value| (outlives(inst) && !is_extension(inst)) || is_extended(inst);
        let results = Vec::from_iter(insts.iter().copied().filter(is_result));
        last_use.extend(results.iter().map(|&result| (result, usize::MAX)));

        let mut quick = Path { block: self.builder.block, copier: Copier::default() };
        let (mut cold, mut pointers): (Option<Path>, _) = (None, Vec::new());
        for (at, &inst) in insts.iter().enumerate() {
            self.builder.function.origin = self.builder.function.values[inst].origin;
            let starting = Vec::from_iter(groups.iter().filter(|group| group.positions().start == first + at));
            if !starting.is_empty() {
                let live = Vec::from_iter(insts[..at].iter().copied().filter(|it| last_use.get(it) >= Some(&at)));
                let entry = self.enter_cold_copy(&mut cold, &live);
                let miss = Edge::cold(entry, &Args::from_iter(live.iter().map(|&it| quick.copier.value(it))));
                self.builder.block = quick.block;
                pointers.extend(starting.into_iter().map(|group| self.look_up(group, &quick.copier, miss.clone())));
                quick.block = self.builder.block;
            }
            self.copy_quickly(&mut quick, inst, &members[at], groups, &pointers);
            self.copy_exactly(cold.as_mut().expect("a region starts with a group"), inst, &members[at], groups);
        }

        let keys = groups.iter().map(|group| group.key(&quick.copier, group.span.start)).collect();
        self.look_ups.missed.push((cold.as_ref().expect("a region has a group").block, keys));

        // The original values become the parameters of the join, so their later uses stay as they are.
        let join = self.builder.function.add_block(&[]);
        for path in [Some(quick), cold].into_iter().flatten() {
            self.builder.block = path.block;
            self.builder.jump(join, &Args::from_iter(results.iter().map(|&it| path.copier.value(it))));
        }
        for &result in &results {
            let inst = &mut self.builder.function.values[result];
            (inst.op, inst.args) = (Op::Param, Args::new());
        }
        let data = &mut self.builder.function.blocks[join];
        (data.params, data.insts) = (results, extensions);
        self.builder.block = join;
    }

    /// Starts a block of the cold copy, whose parameters stand for the `live` values.
    fn enter_cold_copy(&mut self, cold: &mut Option<Path>, live: &[Value]) -> Block {
        let function = &mut *self.builder.function;
        let block = function.add_block(&Vec::from_iter(live.iter().map(|&value| function.ty(value))));
        if let Some(before) = cold {
            let args = Args::from_iter(live.iter().map(|&value| before.copier.value(value)));
            function.blocks[before.block].term = Terminator::jump(Edge::cold(block, &args));
        }
        let mut copier = Copier::default();
        copier.values.extend(live.iter().copied().zip(function.blocks[block].params.iter().copied()));
        (*cold, self.rare[block]) = (Some(Path { block, copier }), true);
        block
    }

    /// The address at an offset from the group's base.
    fn address(&mut self, group: &Group, copier: &Copier, offset: i64) -> Value {
        group.key(copier, offset).address(&mut self.builder)
    }

    /// Takes `miss` unless the cache has the group, and gives the native address of the start of its span.
    fn look_up(&mut self, group: &Group, copier: &Copier, miss: Edge) -> Value {
        let key = group.key(copier, group.span.start);
        let sum = translate(&mut self.builder, self.memory, key);
        self.look_ups.sums.insert(sum, key);
        require_hit(&mut self.builder, self.memory, sum, (group.span.end - group.span.start) as u32, miss)
    }

    /// `pointers` are those of the `groups` so far.
    fn copy_quickly(
        &mut self,
        path: &mut Path,
        inst: Value,
        members: &[(usize, Member)],
        groups: &[Group],
        pointers: &[Value],
    ) {
        if !members.is_empty() && !is_sparse(self.builder.function.op(inst)) {
            return;
        }
        let copy = path.copier.inst(self.builder.function, inst);
        self.builder.block = path.block;
        for &(group, Member { argument, offset, .. }) in members {
            point_at(&mut self.builder, copy, argument, pointers[group], (offset - groups[group].span.start) as i32);
        }
        self.builder.function.blocks[path.block].insts.push(copy);
    }

    /// Addresses are computed anew from the base, so that the quick path need not compute them for this one.
    fn copy_exactly(&mut self, path: &mut Path, inst: Value, members: &[(usize, Member)], groups: &[Group]) {
        let copy = path.copier.inst(self.builder.function, inst);
        let (op, ty) = (self.builder.function.op(copy), self.builder.function.ty(copy));
        self.builder.block = path.block;
        for &(group, Member { argument, offset, .. }) in members {
            let mut operand = self.address(&groups[group], &path.copier, offset);
            if let Op::TrapIf(_) = op {
                operand = self.builder.binary_with(Op::LtS, operand, 0);
            }
            self.builder.function.values[copy].args[argument] = operand;
        }
        let (Op::Store(access), &[(group, member)]) = (op, members) else {
            return self.builder.function.blocks[path.block].insts.push(copy);
        };
        let Group { span, .. } = &groups[group];
        let distance = ((member.offset - span.start) as i32).wrapping_add(access.offset) as u32;
        let base = (self.address(&groups[group], &path.copier, span.start), distance);
        let args = Args::from_slice(self.builder.function.args(copy));
        call(&mut self.builder, self.memory, op, ty, &args, Some(base));
    }
}
