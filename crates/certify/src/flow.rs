//! A function's control flow, decoded from its bytes. Outlined code is a part of it once for each use.

use std::ops::Range;

use planish_check::certificate::{Clause, Contract, clause, flag, sort};
use planish_check::isa::{Flow, Inert, Isa, Pc, Target};
use planish_check::{Certificate, Checker, Fault, Integer, Refusal};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::dominators::{Search, immediate_dominators};
use crate::reshape::reshape;
use crate::tactics::Reshaping;

/// The successor of an edge that leaves the function.
pub const NOWHERE: u32 = u32::MAX;

pub type Successors = SmallVec<[u32; 2]>;

#[derive(Clone, Default)]
pub struct Block {
    pub pc: Pc,
    /// How many instructions it has.
    pub steps: u32,
    /// As the checker takes them: a branch's target first, and a table's by index.
    pub successors: Successors,
    /// Whether its last instruction is a branch or a jump table.
    pub forks: bool,
    pub is_join: bool,
    /// Whether an edge comes back to it. Then all its other edges come by way of one empty block.
    pub is_cyclic: bool,
    /// Whether it dominates each edge that comes back to it.
    pub is_natural_loop: bool,
    /// The joins that it immediately dominates, each after those that have forward edges to it.
    pub joins: Successors,
    /// A mask of the registers that some path from its start may read.
    pub live: u64,
    /// In an image, the units that some such path may need to own.
    pub needed: u64,
}

pub struct ControlFlow {
    /// The first is the entry.
    pub blocks: Vec<Block>,
    /// The contracts of the functions that it calls directly.
    pub callees: Vec<u32>,
}

/// Where control returns to from outlined code, and then from the outlined code that has called that.
type Links = [Option<u32>; 2];

struct Instruction<W> {
    pc: Pc,
    link: Links,
    successors: Successors,
    forks: bool,
    edges_in: u32,
    registers: Inert<W>,
}

struct Decoder<'a, I: Isa> {
    checker: &'a Checker<'a, I>,
    own: Contract,
    table_arguments: TableArguments,
    data: &'a [Range<u64>],
    instructions: Vec<Instruction<I::Word>>,
    /// By offset, the function's own instructions, and then any others.
    own_index: Vec<u32>,
    other_index: FxHashMap<(u32, Links), u32>,
    callees: Vec<u32>,
}

impl ControlFlow {
    pub fn new<I: Isa>(
        checker: &Checker<I>,
        own: Contract,
        data: &[Range<u64>],
        table_arguments: TableArguments,
        reshaping: Reshaping,
    ) -> Result<ControlFlow, Refusal> {
        let (instructions, other_index, callees) = Default::default();
        let own_index = vec![NOWHERE; own.size as usize];
        let mut decoder =
            Decoder { checker, own, table_arguments, data, instructions, own_index, other_index, callees };
        decoder.reach(Pc::at(own.offset), [None; 2]);
        let (mut lifter, mut next) = (I::default(), 0);
        while let Some(&Instruction { pc, .. }) = decoder.instructions.get(next) {
            decoder.decode(&mut lifter, next).map_err(|fault| Refusal { offset: pc.offset, fault })?;
            next += 1;
        }
        let (mut blocks, mut uses) = gather_blocks(&decoder.instructions);
        reshape(&mut blocks, &mut uses, reshaping);
        add_preheaders(&mut blocks);
        let search = Search::new(&blocks);
        find_joins(&mut blocks, &search, own.has(flag::INIT));
        find_live(&mut blocks, &uses, &search, |used| used.reads, |block| &mut block.live);
        if checker.image.veneers.is_some() {
            find_live(&mut blocks, &uses, &search, |used| used.reads | used.needs, |block| &mut block.needed);
        }
        decoder.callees.sort_unstable();
        decoder.callees.dedup();
        Ok(ControlFlow { blocks, callees: decoder.callees })
    }
}

impl<I: Isa> Decoder<'_, I> {
    /// Notes an edge to an instruction, and returns its index.
    fn reach(&mut self, pc: Pc, link: Links) -> u32 {
        let (fresh, mut unshared) = (self.instructions.len() as u32, NOWHERE);
        let index = match self.own_index.get_mut(pc.offset.wrapping_sub(self.own.offset) as usize) {
            _ if pc.mode != 0 => &mut unshared,
            Some(index) if link[0].is_none() => index,
            _ => self.other_index.entry((pc.offset, link)).or_insert(NOWHERE),
        };
        if *index == NOWHERE {
            *index = fresh;
            let (successors, registers) = Default::default();
            self.instructions.push(Instruction { pc, link, successors, forks: false, edges_in: 0, registers });
        }
        self.instructions[*index as usize].edges_in += 1;
        *index
    }

    fn decode(&mut self, lifter: &mut I, index: usize) -> Result<(), Fault> {
        let (&Instruction { pc, link, .. }, mut registers) = (&self.instructions[index], Inert::default());
        let flow = lifter.step(&self.checker.image, pc, &mut registers)?;
        let mut follow = |target| self.follow(pc, link, target, &mut registers);
        let successors = match flow {
            Flow::To(target) => [follow(target)?][..].into(),
            Flow::Branch { then, otherwise, .. } => [follow(then)?, follow(Target::Next(otherwise))?].into(),
            Flow::Table { table, bytes, .. } => {
                let targets = self.table_targets(table, bytes);
                targets
                    .into_iter()
                    .map(|to| self.follow(pc, link, Target::Jump(to), &mut registers))
                    .collect::<Result<_, _>>()?
            }
        };
        let instruction = &mut self.instructions[index];
        (instruction.successors, instruction.registers) = (successors, registers);
        instruction.forks = !matches!(flow, Flow::To(_));
        Ok(())
    }

    /// An entry that leads into the table is padding.
    fn table_targets(&self, table: u32, bytes: u32) -> Vec<u32> {
        let range = self.data.get(self.data.partition_point(|range| range.end <= table.into()));
        let end = range.map_or(table, |range| range.end as u32);
        let entries = (table..end).step_by(bytes as usize).filter_map(|at| self.checker.image.number(at, bytes));
        entries
            .map(|entry| I::table_target(table, entry as u32))
            .take_while(|target| !(table..end).contains(target))
            .collect()
    }

    /// Does what the checker's `transfer` will, given what the link register must hold.
    fn follow(
        &mut self,
        from: Pc,
        link: Links,
        target: Target<()>,
        registers: &mut Inert<I::Word>,
    ) -> Result<u32, Fault> {
        let (certificate, own) = (&self.checker.certificate, self.own);
        let is_own = |offset: u32| offset.wrapping_sub(own.offset) < own.size;
        let made = registers.code_address.filter(|_| !matches!(target, Target::Next(_)));
        let link = made.map_or(link, |_| [made, link[0]]);
        let callee = match target {
            Target::Next(pc) => return Ok(self.reach(pc, link)),
            Target::Jump(offset) if is_own(offset) && is_own(from.offset) => {
                return Ok(self.reach(Pc::at(offset), link));
            }
            // Armv6-M has no other long jump.
            Target::Call(offset)
                if I::CODE_BIT == 1 && is_own(offset) && offset != own.offset && is_own(from.offset) =>
            {
                return Ok(self.reach(Pc::at(offset), [None; 2]));
            }
            Target::Jump(offset) | Target::Call(offset) if offset == certificate.policy.leave => {
                registers.reads |= 1 << I::CONTEXT;
                registers.needs |= certificate.policy.trap_arguments;
                return Ok(NOWHERE);
            }
            Target::Jump(offset) | Target::Call(offset) if let Some(number) = self.checker.image.import_at(offset) => {
                Some(certificate.import(number).ok_or(Fault::Call)?)
            }
            Target::Jump(offset) | Target::Call(offset) => match certificate.function(offset) {
                None => return Ok(self.reach(Pc::at(offset), link)),
                callee => callee,
            },
            Target::Import(number) => Some(certificate.import(number).ok_or(Fault::Call)?),
            Target::Computed(()) => None,
        };
        let [link, outer] = link;
        let arguments = callee.map_or(self.table_arguments.units, |(_, callee)| callee.arguments);
        registers.needs |= (arguments | if link.is_none() { own.results } else { 0 }) & !registers.writes;
        let needs_memory = callee.is_none_or(|(_, callee)| callee.has(flag::MEMORY)) || own.has(flag::MEMORY);
        let pinned = mask([I::CONTEXT, I::PLATFORM]) | if needs_memory { mask([I::MEMORY, I::BIAS]) } else { 0 };
        if callee.is_some_and(|(_, callee)| !callee.has(flag::RETURNS) && callee.clauses == 0) {
            registers.reads |= pinned;
            return Ok(NOWHERE);
        }
        // The certificate does not say which registers are arguments, unless a clause names them.
        let named = callee.into_iter().flat_map(|(_, callee)| certificate.clauses_of(&callee));
        let named = named.chain(certificate.clauses_of(&own).filter(|_| link.is_none())).flatten();
        let has_length = |it: &Clause| it.kind >= clause::READS || it.sort == sort::READABLE;
        let named = named.flat_map(|(_, it)| [it.place, if has_length(&it) { it.target } else { NOWHERE }]);
        let named = mask(named) | if callee.is_none() { self.table_arguments.named } else { 0 };
        let kept = if link.is_none() { !own.clobbers } else { 0 } | 1 << I::LINK | 1 << I::RESULT | pinned;
        registers.reads |= (named | kept) & !registers.writes;
        registers.writes |= callee.map_or(0, |(_, callee)| callee.clobbers);
        self.callees.extend(callee.map(|(index, _)| index));
        let leaves = |callee: Contract| own.has(flag::ENTRY) && callee.has(flag::SUSPENDS);
        let returns = callee.is_none_or(|(_, callee)| callee.has(flag::RETURNS) && !leaves(callee));
        Ok(link.filter(|_| returns).map_or(NOWHERE, |link| self.reach(Pc::at(link - I::CODE_BIT), [outer, None])))
    }
}

/// What any call through a table may need.
#[derive(Clone, Copy)]
pub struct TableArguments {
    /// The registers that the check may read.
    named: u64,
    units: u64,
}

pub fn table_arguments(certificate: &Certificate) -> TableArguments {
    let types = || certificate.contracts.iter().filter(|contract| contract.has(flag::TYPE));
    let clauses = types().flat_map(|contract| certificate.clauses_of(&contract)).flatten();
    TableArguments {
        named: mask(clauses.filter(|(_, it)| it.kind == clause::ARGUMENT).map(|(_, it)| it.place)),
        units: types().fold(0, |all, contract| all | contract.arguments),
    }
}

/// Numbers that are no register's are left out.
fn mask(numbers: impl IntoIterator<Item = u32>) -> u64 {
    numbers.into_iter().filter_map(|number| 1u64.checked_shl(number)).fold(0, |all, bit| all | bit)
}

/// Also gives what each block reads and writes.
fn gather_blocks<W: Integer>(instructions: &[Instruction<W>]) -> (Vec<Block>, Vec<Inert<W>>) {
    let mut block_of = vec![NOWHERE; instructions.len()];
    // The entry is an empty block, so that no edge leads to it.
    let mut blocks = vec![Block { pc: instructions[0].pc, successors: [1][..].into(), ..Block::default() }];
    let (mut starts, mut uses) = (vec![0], vec![Inert::default()]);
    block_of[0] = 1;
    while let Some(&start) = starts.get(blocks.len() - 1) {
        let (mut last, mut steps, mut used) = (&instructions[start as usize], 0, Inert::default());
        loop {
            used.reads |= last.registers.reads & !used.writes;
            used.needs |= last.registers.needs & !used.writes;
            used.writes |= last.registers.writes;
            steps += 1;
            match instructions.get(last.successors.first().map_or(usize::MAX, |&next| next as usize)) {
                Some(next) if !last.forks && next.edges_in == 1 => last = next,
                _ => break,
            }
        }
        let mut block = |&index: &u32| {
            let Some(block) = block_of.get_mut(index as usize) else { return NOWHERE };
            if *block == NOWHERE {
                starts.push(index);
                *block = starts.len() as u32;
            }
            *block
        };
        let successors = last.successors.iter().map(&mut block).collect();
        blocks.push(Block {
            pc: instructions[start as usize].pc,
            steps,
            successors,
            forks: last.forks,
            ..Block::default()
        });
        uses.push(used);
    }
    (blocks, uses)
}

/// Sends the edges that enter a cycle through an empty block, so that what they know is in force at its head.
fn add_preheaders(blocks: &mut Vec<Block>) {
    let (search, count) = (Search::new(blocks), blocks.len());
    let is_retreating = |from: usize, to: u32| search.position[to as usize] <= search.position[from];
    let mut preheaders = vec![NOWHERE; count];
    for from in 0..count {
        for to in blocks[from].successors.clone().into_iter().filter(|&to| to != NOWHERE && is_retreating(from, to)) {
            if !std::mem::replace(&mut blocks[to as usize].is_cyclic, true) {
                preheaders[to as usize] = blocks.len() as u32;
                blocks.push(Block { pc: blocks[to as usize].pc, successors: [to][..].into(), ..Block::default() });
            }
        }
    }
    for (from, block) in blocks[..count].iter_mut().enumerate() {
        for to in block.successors.iter_mut().filter(|to| **to != NOWHERE && !is_retreating(from, **to)) {
            *to = Some(preheaders[*to as usize]).filter(|&it| it != NOWHERE).unwrap_or(*to);
        }
    }
}

/// An initializer's paths do not join on their way out, since only those that succeed must have set the fields. Nor do any
/// paths at a lone jump to a trap, where each would be compared with a state from far back.
fn find_joins(blocks: &mut [Block], search: &Search, is_initializer: bool) {
    let mut is_tail = Vec::from_iter(blocks.iter().map(|it| it.steps == 1 && it.successors[..] == [NOWHERE]));
    for &block in search.reverse_postorder.iter().rev().filter(|_| is_initializer) {
        let Block { forks, ref successors, .. } = blocks[block as usize];
        is_tail[block as usize] = !forks && successors.iter().all(|&to| is_tail.get(to as usize).is_none_or(|&it| it));
    }
    let dominators = immediate_dominators(search);
    for &block in &search.reverse_postorder {
        if search.predecessors(block).len() > 1 && !is_tail[block as usize] {
            let dominator = &mut blocks[dominators[block as usize] as usize];
            dominator.joins.push(block);
            let is_preheader = dominator.successors[..] == [block];
            let join = &mut blocks[block as usize];
            (join.is_join, join.is_natural_loop) = (true, join.is_cyclic && is_preheader);
        }
    }
}

/// Gives the mask that `live` picks from each block all that some path from its start `reads` before it writes that.
fn find_live<W>(
    blocks: &mut [Block],
    uses: &[Inert<W>],
    search: &Search,
    reads: fn(&Inert<W>) -> u64,
    live: fn(&mut Block) -> &mut u64,
) {
    let (mut pending, mut masks) = (search.reverse_postorder.clone(), vec![0; blocks.len()]);
    while let Some(block) = pending.pop() {
        let successors = blocks[block as usize].successors.iter().filter_map(|&to| masks.get(to as usize));
        let after = successors.fold(0, |all, mask| all | mask);
        let before = uses.get(block as usize).map_or(after, |used| reads(used) | after & !used.writes);
        if std::mem::replace(&mut masks[block as usize], before) != before {
            pending.extend(search.predecessors(block));
        }
    }
    blocks.iter_mut().zip(masks).for_each(|(block, mask)| *live(block) = mask);
}
