//! Tells the prover what the compiler believes of an object: its layout, and each function's contract.

mod clauses;
mod flags;
mod layout;
mod secrecy;

use std::collections::BTreeMap;

use planish_certify::Draft;
use planish_check::certificate::{Clause, Contract, NONE, Policy, Table, clause, flag, sort};
use planish_check::isa::Isa;
use planish_ir::{DataContents, FuncId, Linkage, Memories, Program, Symbol};
use planish_mach::outline::{Calling, Outline};
use planish_opt::Assumptions;
use planish_wasm::fixed::RoutineImport;
use planish_wasm::{Dispatcher, Interface, Sandbox};
use rustc_hash::FxHashMap;

use super::architecture::{Architecture, with_lifter};
use super::elf::Object;

/// All that a compile has decided.
#[derive(Clone, Copy)]
pub struct Compiled<'a> {
    pub program: &'a Program,
    pub interface: &'a Interface,
    pub sandbox: &'a Sandbox,
    pub routines: &'a BTreeMap<FuncId, RoutineImport>,
    pub assumptions: &'a Assumptions,
    pub outline: &'a Outline,
    pub places: &'a [(Symbol, u32, u32)],
    pub stack_bytes: u32,
}

struct Drafter<'a> {
    compiled: Compiled<'a>,
    object: &'a Object<'a>,
    offsets: FxHashMap<Symbol, u32>,
    /// Those of the functions that have code.
    contracts: FxHashMap<FuncId, Contract>,
    draft: Draft,
}

impl Compiled<'_> {
    /// Also gives the function of each contract that has code.
    pub(super) fn draft(self, object: &Object) -> (Draft, Vec<FuncId>) {
        let offsets = self.places.iter().map(|&(symbol, offset, _)| (symbol, offset)).collect();
        let mut drafter =
            Drafter { compiled: self, object, offsets, contracts: FxHashMap::default(), draft: Draft::default() };
        drafter.lay_out();
        let functions = drafter.add_functions();
        drafter.add_imports();
        self.sandbox.dispatchers.iter().for_each(|dispatcher| drafter.add_table(dispatcher));
        drafter.finish_policy();
        (drafter.draft, functions)
    }
}

impl Drafter<'_> {
    fn offset_of(&self, function: Option<FuncId>) -> u32 {
        function.and_then(|id| self.offsets.get(&Symbol::Func(id)).copied()).unwrap_or(NONE)
    }

    fn contract(&mut self, id: FuncId, flags: u32, offset: u32) -> Contract {
        let (Calling { clobbers, stack_arguments, frame, .. }, mut clauses) =
            (&self.compiled.outline.calls[id], self.clauses(id));
        clauses.extend(self.gaps(id));
        let (first_clause, count) = (self.draft.clauses.len() as u32, clauses.len() as u32);
        self.draft.clauses.extend(clauses);
        let kept = self.compiled.outline.unchanged
            | with_lifter!(self.object.architecture, I => u64::MAX << I::REGISTERS | 1 << I::STACK | 1 << I::CONTEXT);
        let contract = Contract {
            flags,
            offset,
            clobbers: if flags & flag::MATCHED == 0 { *clobbers } else { !kept },
            stack_arguments: *stack_arguments,
            frame: frame
                + self.compiled.outline.allowance
                + with_lifter!(self.object.architecture, I => 2 * I::RETURN_BYTES),
            stack: self.compiled.program.routine_frames[id],
            first_clause,
            clauses: count,
            ..Contract::default()
        };
        self.with_units(id, contract)
    }

    fn add_functions(&mut self) -> Vec<FuncId> {
        let (flags, mut functions) = (self.compiled.flags(self.object.architecture), Vec::new());
        for &(symbol, offset, size) in self.compiled.places {
            if let Symbol::Func(id) = symbol
                && let Some(flags) = flags(id)
            {
                let contract = Contract { size, ..self.contract(id, flags, offset) };
                self.contracts.insert(id, contract);
                self.draft.contracts.push(contract);
                functions.push(id);
            }
        }
        functions
    }

    fn add_imports(&mut self) {
        let bound = self
            .compiled
            .program
            .declarations
            .iter()
            .filter(|(_, it)| it.linkage.is_external() || it.linkage == Linkage::Weak);
        let bound: FxHashMap<&str, FuncId> = bound.map(|(id, declaration)| (declaration.name.as_str(), id)).collect();
        for (number, import) in (0..).zip(&self.object.imports) {
            let contract = self.contract(bound[import.name], self.compiled.import_flags(bound[import.name]), number);
            self.draft.contracts.push(contract);
        }
    }

    fn add_table(&mut self, dispatcher: &Dispatcher) {
        let [Some(&code), Some(&types)] =
            [dispatcher.code, dispatcher.types].map(|data| self.offsets.get(&Symbol::Data(data)))
        else {
            return;
        };
        let DataContents::Functions(entries) = &self.compiled.program.data[dispatcher.code].contents else { return };
        let (draft, first_type) = (&mut self.draft, *dispatcher.callable.start());
        let first_contract = draft.contracts.len() as u32;
        let general = |offset| Contract { flags: flag::TYPE, offset, ..Contract::default() };
        draft.contracts.extend((first_contract..).zip(dispatcher.callable.clone()).map(|(index, _)| general(index)));
        let members = dispatcher.numbers.iter().zip(entries).filter(|(number, _)| dispatcher.callable.contains(number));
        for (number, function) in
            members.filter_map(|(number, entry)| Some((number, self.contracts.get(entry.as_ref()?)?)))
        {
            let general = &mut draft.contracts[(first_contract + number - first_type) as usize];
            if !general.has(flag::RETURNS) {
                let own = &draft.clauses[function.first_clause as usize..][..function.clauses as usize];
                let typed = own.iter().filter(|it| it.kind <= clause::RESULT && it.sort != sort::WORD);
                let typed = Vec::from_iter(typed.map(|&it| Clause { low: 0, span: u64::MAX, ones: u64::MAX, ..it }));
                (general.first_clause, general.clauses) = (draft.clauses.len() as u32, typed.len() as u32);
                draft.clauses.extend(typed);
            }
            (general.arguments, general.results, general.stack_results) =
                (general.arguments | function.arguments, function.results, function.stack_results);
            general.flags |= function.flags & (flag::NEEDS | flag::METERED) | flag::RETURNS;
            (general.clobbers, general.stack_arguments) =
                (general.clobbers | function.clobbers, function.stack_arguments);
        }
        let (length, callable_types) = (dispatcher.numbers.len() as u32, draft.contracts.len() as u32 - first_contract);
        draft.tables.push(Table {
            code,
            types,
            type_bytes: dispatcher.type_bytes,
            length,
            callable_types,
            first_type,
            first_contract,
        });
    }

    fn finish_policy(&mut self) {
        let Compiled { program, outline, stack_bytes, .. } = self.compiled;
        let needs_limit = |it: &Contract| it.has(flag::LIMITED) || (it.is_host() && it.has(flag::RETURNS));
        let entries = self.contracts.iter().filter(|(_, contract)| contract.has(flag::ENTRY));
        let reach = program
            .runtime
            .stack
            .budget
            .saturating_add(entries.map(|(&id, _)| outline.calls[id].frame).max().unwrap_or(0));
        self.draft.policy = Policy {
            isa: with_lifter!(self.object.architecture, I => I::ID),
            guarded_bytes: outline
                .limit
                .map_or(Memories::GUARDED_BYTES, |it| u64::from(it) | u64::from(outline.bias) << 32),
            guard_stub: self.offset_of(outline.out_of_bounds),
            leave: self.offset_of(outline.unwinds_by),
            platform_slot: outline.platform_slot.unwrap_or(NONE),
            unchanged: outline.unchanged,
            is_reentrant: program.runtime.stack.is_reentrant.into(),
            stack_bytes,
            suspended_bytes: self.compiled.interface.suspension.map_or(0, |it| it.frames_bytes),
            catch_bytes: outline.catch_bytes,
            trap_arguments: self.trap_arguments(),
            reach: if self.draft.contracts.iter().any(needs_limit) { reach } else { 0 },
            ..self.draft.policy
        };
    }
}
