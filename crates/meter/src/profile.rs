//! Block counts turned into the cost of each instruction, and the reports on them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use crate::listing::{Instruction, Listing};
use crate::{Error, Isa, Model};

const X86_PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Instructions executed.
    pub instructions: u64,
    /// Modelled cycles. Where there is no model, each instruction counts as one.
    pub cycles: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.cycles += other.cycles;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut total = Self::default();
        costs.for_each(|cost| total += cost);
        total
    }
}

pub struct Profile {
    listing: Listing,
    /// One for each instruction of the listing.
    costs: Vec<Cost>,
}

impl Profile {
    /// `counts` has a line for each block: its address, its instructions, its runs, and the runs that left by a jump.
    pub(crate) fn new(counts: &str, listing: Listing, model: Model) -> Result<Self, Error> {
        if counts.is_empty() {
            return Err(Error::NeverStarted);
        }
        let code = &listing.instructions;
        let mut costs = vec![Cost::default(); code.len()];
        for line in counts.lines() {
            let numbers: Result<Vec<u64>, _> = line.split(' ').map(str::parse).collect();
            let Ok(&[start, length, runs, jumps_out]) = numbers.as_deref() else {
                return Err(Error::Counts(line.to_owned()));
            };
            let (mut address, mut before) = (start, None);
            for remaining in (0..length).rev() {
                let found = code.binary_search_by_key(&address, |instruction| instruction.address).ok();
                let index = found.filter(|&index| !code[index].is_data()).ok_or(Error::NotCode(address))?;
                let now = &code[index];
                // On x86, QEMU moves an instruction that leaves the block's page into the next block. Version 7.2
                // still lists it in this one too.
                let leaves_page = (address + now.size - 1) / X86_PAGE_BYTES != start / X86_PAGE_BYTES;
                if listing.isa == Isa::X86_64 && leaves_page && address != start {
                    break;
                }
                let refills = if remaining == 0 { model.refill() * jumps_out } else { 0 };
                let cycles = if listing.isa.is_modelled() { runs * model.cycles(now, before) + refills } else { runs };
                costs[index] += Cost { instructions: runs, cycles };
                before = Some(now);
                address += now.size;
            }
        }
        Ok(Self { listing, costs })
    }

    /// Whether [`Cost::cycles`] come from the cycle model.
    pub fn is_modelled(&self) -> bool {
        self.listing.isa.is_modelled()
    }

    pub fn total(&self) -> Cost {
        self.costs.iter().copied().sum()
    }

    /// The functions that ran, costliest first, each without its callees.
    pub fn by_function(&self) -> Vec<(&str, Cost)> {
        self.grouped(|instruction| &self.listing.functions[instruction.function])
    }

    /// The mnemonics that ran, costliest first.
    pub fn by_mnemonic(&self) -> Vec<(&str, Cost)> {
        self.grouped(Instruction::mnemonic)
    }

    fn grouped<'a>(&'a self, key: impl Fn(&'a Instruction) -> &'a str) -> Vec<(&'a str, Cost)> {
        let mut groups = BTreeMap::<_, Cost>::new();
        for (instruction, cost) in self.lines().filter(|(_, cost)| cost.instructions > 0) {
            *groups.entry(key(instruction)).or_default() += cost;
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, cost)| Reverse(cost.cycles));
        groups
    }

    /// Lists each instruction of `function` with its runs, cycles and address. Returns `None` if there is no such
    /// function.
    pub fn annotate(&self, function: &str) -> Option<String> {
        let text: String = self
            .lines()
            .filter(|(instruction, _)| self.listing.functions[instruction.function] == function)
            .map(|(Instruction { address, name, operands, .. }, Cost { instructions, cycles })| {
                let cycles = if self.is_modelled() { format!(" {cycles:10}") } else { String::new() };
                format!("{instructions:10}{cycles}  {address:8x}  {name} {operands}\n")
            })
            .collect();
        (!text.is_empty()).then_some(text)
    }

    fn lines(&self) -> impl Iterator<Item = (&Instruction, Cost)> {
        self.listing.instructions.iter().zip(self.costs.iter().copied())
    }
}
