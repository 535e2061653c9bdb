//! Turns locals into SSA values.
//!
//! While the body is translated, a read whose value is not yet known gets a placeholder. Afterwards each local is
//! resolved separately. Its assignments can merge only in their iterated dominance frontier, and a block there gets a
//! parameter (a phi) only when a read needs it. This gives pruned SSA without visiting the blocks that a local is
//! merely live through.
//!
//! In the worst case every local still needs an argument on every edge. So the work has a budget that depends on the
//! function's size. A local that exceeds the budget stays in the frame, at a load or a store for each access.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use planish_ir::{Access, Block, Builder, Function, Op, Space, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::frontier::Frontiers;

/// Each local's own budget of steps, for each of its accesses. The shared budget comes on top.
const STEPS_PER_ACCESS: usize = 4;

/// A read or a write of a local, ahead of the instruction at `position`.
#[derive(Clone, Copy)]
struct LocalAccess {
    block: Block,
    position: u32,
    value: Value,
}

impl LocalAccess {
    fn here(builder: &Builder, value: Value) -> LocalAccess {
        LocalAccess { block: builder.block, position: builder.function.blocks[builder.block].insts.len() as u32, value }
    }
}

/// The edges into each block, by source and index.
type Incoming = SecondaryMap<Block, SmallVec<[(Block, u32); 2]>>;
type Replacements = SecondaryMap<Value, PackedOption<Value>>;

/// A local that the code uses.
struct Variable {
    initial: Value,
    /// An epoch and the local's value in it. The value is valid only while that epoch is current.
    known: (u32, Value),
    /// Its value at the end of each block that assigns it.
    writes: Vec<LocalAccess>,
    /// Placeholders for its value at the start of a block.
    reads: Vec<LocalAccess>,
}

pub struct Locals {
    /// Runs of locals of one type, each with the index that follows it.
    runs: Vec<(u32, Type)>,
    /// Sparse, since a few bytes can declare thousands of locals.
    positions: FxHashMap<u32, usize>,
    variables: Vec<Variable>,
    /// Numbers the extended basic blocks. Within an epoch, each block dominates the next.
    epoch: u32,
}

impl Locals {
    pub fn new(params: &[Type]) -> Locals {
        let runs = (1..).zip(params.iter().copied()).collect();
        Locals { runs, positions: FxHashMap::default(), variables: Vec::new(), epoch: 0 }
    }

    pub fn declare(&mut self, count: u32, ty: Type) {
        self.runs.push((self.runs.last().map_or(0, |&(end, _)| end) + count, ty));
    }

    /// Starts a new epoch. Call it on entering a block that the current one may not dominate.
    pub fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    fn variable(&mut self, function: &mut Function, local: u32) -> &mut Variable {
        let position = *self.positions.entry(local).or_insert_with(|| {
            let initial = match function.blocks[Function::ENTRY].params.get(local as usize) {
                Some(&param) => param,
                None => function.constant(self.runs[self.runs.partition_point(|&(end, _)| end <= local)].1, 0),
            };
            self.variables.push(Variable { initial, known: (0, initial), writes: Vec::new(), reads: Vec::new() });
            self.variables.len() - 1
        });
        &mut self.variables[position]
    }

    pub fn get(&mut self, builder: &mut Builder, local: u32) -> Value {
        let epoch = self.epoch;
        let variable = self.variable(builder.function, local);
        if variable.known.0 != epoch {
            let placeholder = builder.function.create(Op::Param, builder.function.ty(variable.initial), &[]);
            variable.reads.push(LocalAccess::here(builder, placeholder));
            variable.known = (epoch, placeholder);
        }
        variable.known.1
    }

    pub fn set(&mut self, builder: &mut Builder, local: u32, value: Value) {
        let epoch = self.epoch;
        let variable = self.variable(builder.function, local);
        variable.known = (epoch, value);
        variable.writes.pop_if(|write| write.block == builder.block);
        variable.writes.push(LocalAccess::here(builder, value));
    }

    /// Gives these locals the first claim on the shared budget. No local may be accessed afterward.
    pub fn prefer(&mut self, is_preferred: impl Fn(u32) -> bool) {
        let mut is_first = vec![false; self.variables.len()];
        self.positions.drain().for_each(|(local, position)| is_first[position] = is_preferred(local));
        let mut is_first = is_first.into_iter();
        let first = Vec::from_iter(self.variables.extract_if(.., |_| is_first.next() == Some(true)));
        self.variables.splice(..0, first);
    }

    /// Replaces every placeholder in the finished function. `spare` is the budget of steps that the locals share. A
    /// step adds at most one edge argument.
    pub fn resolve(mut self, function: &mut Function, pointer: Type, mut spare: usize) {
        self.variables.retain(|variable| !variable.reads.is_empty());
        if self.variables.is_empty() {
            return;
        }
        let mut frontiers = Frontiers::new(function);
        let mut incoming = Incoming::new();
        incoming.resize(function.blocks.len());
        for (block, data) in &function.blocks {
            for (index, edge) in data.term.edges.iter().enumerate() {
                incoming[edge.to].push((block, index as u32));
            }
        }
        let mut replacements = Replacements::new();
        replacements.resize(function.values.len());
        self.variables.retain(|variable| {
            let own = STEPS_PER_ACCESS * (variable.reads.len() + variable.writes.len());
            let steps = variable.promote(function, &mut frontiers, &incoming, &mut replacements, own + spare);
            spare = steps.map_or(0, |steps| spare - steps.saturating_sub(own));
            steps.is_none()
        });
        keep_in_frame(function, pointer, self.variables);
        substitute(function, replacements);
    }
}

impl Variable {
    /// Whether the local has one assignment, which strictly dominates every read.
    fn is_temporary(&self, frontiers: &Frontiers) -> bool {
        let [write] = self.writes[..] else { return false };
        let dominated = frontiers.dominated(write.block);
        let follows = |read: &LocalAccess| dominated.contains(&frontiers.dominated(read.block).start);
        self.reads.iter().all(|read| read.block != write.block && follows(read))
    }

    /// Resolves each read to an SSA value, and returns the number of steps taken. If more than `most` are needed,
    /// undoes its changes and returns `None`.
    fn promote(
        &self,
        function: &mut Function,
        frontiers: &mut Frontiers,
        incoming: &Incoming,
        replacements: &mut Replacements,
        most: usize,
    ) -> Option<usize> {
        let joins = match self.is_temporary(frontiers) {
            true => Vec::new(),
            false => frontiers.iterated(self.writes.iter().map(|write| write.block), most)?,
        };
        let mut steps = joins.len();
        let mut reaching = Reaching::new(self, joins, frontiers);
        for read in &self.reads {
            replacements[read.value] = reaching.at_start(function, read.block).into();
        }
        while let Some(join) = reaching.lacking_arguments.pop() {
            steps += incoming[join].len();
            if steps > most {
                reaching.lacking_arguments.push(join);
                reaching.undo(function, incoming);
                self.reads.iter().for_each(|read| replacements[read.value] = None.into());
                return None;
            }
            for &(from, edge) in &incoming[join] {
                let argument = reaching.at_end(function, from);
                function.blocks[from].term.edges[edge as usize].args.push(argument);
            }
        }
        Some(steps)
    }
}

/// Gives each variable a place in the frame. Its placeholders become loads, and its writes stores.
fn keep_in_frame(function: &mut Function, pointer: Type, mut variables: Vec<Variable>) {
    // The widest go first, so that each is aligned.
    variables.sort_by_key(|variable| std::cmp::Reverse(function.ty(variable.initial).bytes()));
    let mut accesses = Vec::new();
    for variable in &variables {
        let (frame, ty) = (function.floating(Op::Frame, pointer), function.ty(variable.initial));
        let offset = function.frame_bytes.next_multiple_of(ty.bytes());
        function.frame_bytes = offset + ty.bytes();
        let access = Access::whole(Space::Indirect, ty, offset as i32);
        for &read in &variable.reads {
            function.values[read.value].op = Op::Load(access);
            function.values[read.value].args.push(frame);
            accesses.push(read);
        }
        let first = LocalAccess { block: Function::ENTRY, position: 0, value: variable.initial };
        for &write in [first].iter().chain(&variable.writes) {
            // A store is dead in a block with no successors, and no instruction may follow a tail call.
            if !function.blocks[write.block].term.edges.is_empty() {
                let store = function.create(Op::Store(access), Type::Void, &[frame, write.value]);
                accesses.push(LocalAccess { value: store, ..write });
            }
        }
    }
    function.frame_bytes = function.frame_bytes.next_multiple_of(8);
    // At one position loads go first, since a store may use a load's result. No block loads a local after storing it.
    accesses.sort_by_key(|access| (access.block, access.position, function.op(access.value).has_effect()));
    for accesses in accesses.chunk_by(|a, b| a.block == b.block) {
        let insts = &mut function.blocks[accesses[0].block].insts;
        let (old, mut copied) = (std::mem::take(insts), 0);
        for access in accesses {
            insts.extend(&old[copied..access.position as usize]);
            insts.push(access.value);
            copied = access.position as usize;
        }
        insts.extend(&old[copied..]);
    }
}

fn substitute(function: &mut Function, mut replacements: Replacements) {
    // A placeholder can stand for another, but only for an earlier one.
    for value in function.values.keys() {
        if let Some(replacement) = replacements[value].expand().and_then(|other| replacements[other].expand()) {
            replacements[value] = replacement.into();
        }
    }
    let replace = |used: &mut Value| *used = replacements[*used].expand().unwrap_or(*used);
    function.values.values_mut().for_each(|inst| inst.args.iter_mut().for_each(replace));
    function.blocks.values_mut().for_each(|block| block.term.uses_mut().for_each(replace));
}

/// A block in which a local takes a new value.
struct Site {
    block: Block,
    /// Whether different values may meet at its start.
    is_join: bool,
    param: Option<Value>,
    written: Option<Value>,
    /// The nearest site that strictly dominates it.
    outer: Option<usize>,
}

/// Finds the value of one local anywhere in the function.
struct Reaching<'a> {
    frontiers: &'a Frontiers,
    initial: Value,
    sites: Vec<Site>,
    /// From each preorder number until the next, the nearest site that dominates those blocks.
    nearest: Vec<(u32, Option<usize>)>,
    /// The blocks that have gained a parameter for which their edges have no argument yet.
    lacking_arguments: Vec<Block>,
}

impl<'a> Reaching<'a> {
    fn new(variable: &Variable, joins: Vec<Block>, frontiers: &'a Frontiers) -> Reaching<'a> {
        let event = |block: Block, value| (frontiers.dominated(block).start, block, value);
        let writes = variable.writes.iter().map(|write| event(write.block, Some(write.value)));
        let mut events: Vec<_> = joins.into_iter().map(|block| event(block, None)).chain(writes).collect();
        events.sort_unstable_by_key(|&(number, ..)| number);

        let mut reaching = Reaching {
            frontiers,
            initial: variable.initial,
            sites: Vec::with_capacity(events.len()),
            nearest: Vec::with_capacity(2 * events.len() + 1),
            lacking_arguments: Vec::new(),
        };
        reaching.nearest.push((0, None));
        for events in events.chunk_by(|a, b| a.1 == b.1) {
            let (number, block, _) = events[0];
            let outer = reaching.close_sites_before(number);
            let is_join = events.iter().any(|(.., value)| value.is_none());
            let written = events.iter().find_map(|&(.., value)| value);
            reaching.nearest.push((number, Some(reaching.sites.len())));
            reaching.sites.push(Site { block, is_join, param: None, written, outer });
        }
        reaching.close_sites_before(u32::MAX);
        reaching
    }

    /// Ends the reach of the sites that do not dominate the block of this number. Gives the nearest that does.
    fn close_sites_before(&mut self, number: u32) -> Option<usize> {
        loop {
            let open = self.nearest.last()?.1?;
            let end = self.frontiers.dominated(self.sites[open].block).end;
            if number < end {
                return Some(open);
            }
            self.nearest.push((end, self.sites[open].outer));
        }
    }

    /// Removes the parameters and arguments added for this local. Each is the last of its list.
    fn undo(mut self, function: &mut Function, incoming: &Incoming) {
        self.lacking_arguments.sort_unstable();
        for site in self.sites.iter().filter(|site| site.param.is_some()) {
            function.blocks[site.block].params.pop();
            if self.lacking_arguments.binary_search(&site.block).is_err() {
                for &(from, edge) in &incoming[site.block] {
                    function.blocks[from].term.edges[edge as usize].args.pop();
                }
            }
        }
    }

    fn nearest_site(&self, block: Block) -> Option<usize> {
        let number = self.frontiers.dominated(block).start;
        self.nearest[self.nearest.partition_point(|&(first, _)| first <= number) - 1].1
    }

    fn at_start(&mut self, function: &mut Function, block: Block) -> Value {
        match self.nearest_site(block) {
            Some(site) if self.sites[site].block == block && self.sites[site].is_join => self.param(function, site),
            Some(site) if self.sites[site].block == block => self.after(function, self.sites[site].outer),
            site => self.after(function, site),
        }
    }

    fn at_end(&mut self, function: &mut Function, block: Block) -> Value {
        self.after(function, self.nearest_site(block))
    }

    fn after(&mut self, function: &mut Function, site: Option<usize>) -> Value {
        let Some(site) = site else { return self.initial };
        self.sites[site].written.unwrap_or_else(|| self.param(function, site))
    }

    fn param(&mut self, function: &mut Function, site: usize) -> Value {
        let site = &mut self.sites[site];
        *site.param.get_or_insert_with(|| {
            self.lacking_arguments.push(site.block);
            function.add_param(site.block, function.ty(self.initial))
        })
    }
}
