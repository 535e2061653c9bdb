//! Tells the prover what the compiler believes of an object: its layout, and each function's contract.

use planish_certify::Draft;
use planish_check::certificate::{Clause, Contract, Field, NONE, Policy, Table, clause, flag, kind};
use planish_check::isa::Isa;
use planish_check::thumb::Thumb;
use planish_check::{MAX_LENGTH, Range};
use planish_ir::{
    CallGraph, ContextSource, Convention, DataContents, Exit, FuelCounter, FuncId, Function, Linkage, Op,
};
use planish_ir::{Pointee, Pointer, Program, Symbol};
use planish_mach::outline::{Calling, Outline};
use planish_opt::{Assumptions, Facts};
use planish_wasm::{Dispatcher, Interface, Invariant, Sandbox};
use rustc_hash::FxHashMap;

/// All that a compile has decided.
pub struct Compiled<'a> {
    pub program: &'a Program,
    pub interface: &'a Interface,
    pub sandbox: &'a Sandbox,
    pub assumptions: &'a Assumptions,
    pub outline: &'a Outline,
    pub places: &'a [(Symbol, u32, u32)],
    pub stack_bytes: u32,
}

impl Compiled<'_> {
    /// Also gives the function of each contract that has code. `imports` are the object's, by number.
    pub fn draft(&self, imports: &[&str]) -> (Draft, Vec<FuncId>) {
        let Compiled { program, outline, .. } = *self;
        let (mut draft, mut functions, flags) = (Draft::default(), Vec::new(), self.flags());
        let offsets: FxHashMap<Symbol, u32> = self.places.iter().map(|&(symbol, offset, _)| (symbol, offset)).collect();
        let mut contracts = FxHashMap::default();
        for &(symbol, offset, size) in self.places {
            if let Symbol::Func(id) = symbol
                && let Some(flags) = flags(id)
            {
                let contract = Contract { flags, offset, size, ..self.contract(id, &mut draft.clauses) };
                contracts.insert(id, contract);
                draft.contracts.push(contract);
                functions.push(id);
            }
        }
        let bound =
            program.declarations.iter().filter(|(_, it)| matches!(it.linkage, Linkage::Imported | Linkage::Weak));
        let bound: FxHashMap<&str, FuncId> = bound.map(|(id, declaration)| (declaration.name.as_str(), id)).collect();
        for (offset, name) in (0..).zip(imports) {
            let id = bound[name];
            // The only weak function is the trap handler.
            let returns = if program.declarations[id].linkage == Linkage::Weak { 0 } else { flag::RETURNS };
            let contract = Contract { flags: flag::IMPORT | returns, offset, ..self.contract(id, &mut draft.clauses) };
            draft.contracts.push(contract);
        }
        for dispatcher in &self.sandbox.dispatchers {
            if let (Some(&code), Some(&types)) =
                (offsets.get(&Symbol::Data(dispatcher.code)), offsets.get(&Symbol::Data(dispatcher.types)))
            {
                self.add_table(&mut draft, dispatcher, code, types, &contracts);
            }
        }

        draft.fields = self.fields();
        let context = self.interface.internals.context;
        let has_elements = |offset: i32| {
            draft.fields.partition_point(|field| field.offset <= context.wrapping_add_signed(offset)) as u32 - 1
        };
        let is_limited = draft
            .contracts
            .iter()
            .any(|contract| contract.has(flag::LIMITED | flag::IMPORT) && contract.has(flag::LIMITED | flag::RETURNS));
        let entry_frames =
            functions.iter().filter(|id| contracts[id].has(flag::ENTRY)).map(|&id| outline.calls[id].frame);
        draft.policy = Policy {
            isa: Thumb::ID,
            instance_bytes: self.interface.instance_bytes,
            context,
            elements: self.sandbox.elements.map_or(NONE, has_elements),
            leave: outline.unwinds_by.and_then(|id| offsets.get(&Symbol::Func(id)).copied()).unwrap_or(NONE),
            platform_slot: outline.platform_slot.unwrap_or(NONE),
            unchanged: outline.unchanged,
            is_reentrant: program.runtime.stack.is_reentrant.into(),
            stack_bytes: self.stack_bytes,
            reach: if is_limited {
                program.runtime.stack.budget.saturating_add(entry_frames.max().unwrap_or(0))
            } else {
                0
            },
            ..Policy::default()
        };
        (draft, functions)
    }

    /// The flags of each function that has a contract. Any other code is checked as a part of its callers.
    fn flags(&self) -> impl Fn(FuncId) -> Option<u32> {
        let Compiled { program, outline, sandbox, assumptions, interface, .. } = *self;
        let graph = CallGraph::new(program);
        let is_entry = |id: FuncId| program.declarations[id].context != ContextSource::Caller;
        let traps = graph.spread_to_callers(program, Function::may_trap, |id| !is_entry(id));
        let needs_limit = |body: &Function| body.ops().any(|op| op == Op::StackCheck || program.leaves_by(op));
        let limited = graph.spread_to_callers(program, needs_limit, |id| !is_entry(id));
        let all =
            |flags: &[(bool, u32)]| flags.iter().fold(0, |all, &(holds, flag)| if holds { all | flag } else { all });
        move |id| {
            let (unwinds, fuel) = (outline.unwinds_by.is_some(), program.runtime.fuel);
            let needs_context = outline.calls[id].needs_context;
            let Some(body) = &program.bodies[id] else {
                let is_refill = outline.refill == Some(id);
                let flags = all(&[
                    (needs_context, flag::CONTEXT),
                    (unwinds, flag::TRAPS),
                    (is_refill, flag::REFILL | flag::RETURNS),
                ]);
                return (is_refill || outline.stubs.contains(&id)).then_some(flags);
            };
            let is_guest = id.as_u32() < interface.internals.functions && id.as_u32() >= sandbox.imported_functions;
            let is_handler = program.declarations[id].linkage == Linkage::Weak;
            let is_metered = fuel.is_some() && (is_guest || (is_entry(id) && id != sandbox.init && !is_handler));
            let returns = body.blocks.values().any(|block| matches!(block.term.exit, Exit::Return | Exit::TailCall));
            Some(match is_entry(id) {
                true => all(&[
                    (true, flag::ENTRY),
                    (!is_handler, flag::RETURNS),
                    (id == sandbox.init, flag::INIT),
                    (is_metered, flag::METERED),
                ]),
                false => all(&[
                    (returns, flag::RETURNS),
                    (needs_context, flag::CONTEXT),
                    (unwinds && traps[id], flag::TRAPS | flag::CONTEXT),
                    (limited[id], flag::LIMITED | flag::CONTEXT),
                    (
                        assumptions.use_stack_pointer[id] && program.runtime.traps.cleanup != Some(id),
                        flag::GUEST_STACK | flag::CONTEXT,
                    ),
                    (is_metered, flag::METERED),
                    (fuel.is_some_and(|fuel| fuel.refill == id), flag::REFILL),
                ]),
            })
        }
    }

    /// A contract's registers and clauses.
    fn contract(&self, id: FuncId, clauses: &mut Vec<Clause>) -> Contract {
        let (declaration, first_clause) = (&self.program.declarations[id], clauses.len() as u32);
        let Calling { clobbers, stack_arguments, frame, ref params, ref results, .. } = self.outline.calls[id];
        let pointers = &self.program.pointers[id];
        if declaration.signature.convention == Convention::Private {
            let kept = self.assumptions.kept[id].as_ref();
            let known =
                self.assumptions.params[id].iter().enumerate().filter(|&(at, _)| kept.is_none_or(|kept| kept[at]));
            let is_count = |param| {
                pointers.iter().any(|it| matches!(it.to, Pointee::Buffer { count, .. } if count == Some(param)))
            };
            let known = known.map(|(_, facts)| facts).zip(params).enumerate().filter(|&(param, _)| !is_count(param));
            clauses.extend(known.flat_map(|(_, (facts, places))| hints(clause::ARGUMENT, facts, places)));
            let known = self.assumptions.results[id].iter().zip(results);
            clauses.extend(known.flat_map(|(facts, places)| hints(clause::RESULT, facts, places)));
        }
        let instance = matches!(declaration.context, ContextSource::Param(_))
            .then_some(Pointer { param: 0, to: Pointee::Instance });
        let mut counted = Vec::new();
        for Pointer { param, to } in instance.into_iter().chain(pointers.iter().copied()) {
            let place = params[param][0];
            let Pointee::Buffer { bytes, count, is_written, .. } = to else {
                clauses.push(Clause { kind: clause::INSTANCE, place, ..Clause::default() });
                continue;
            };
            if let Some(count) = count.filter(|count| !counted.contains(count)) {
                let most = Range::between(0, MAX_LENGTH / bytes);
                let hinted = self.assumptions.params[id].get(count).and_then(|facts| word_range(facts, 0).meet(most));
                clauses.push(range_clause(clause::ARGUMENT, params[count][0], hinted.unwrap_or(most)));
                counted.push(count);
            }
            let (low, span, ones) = count.map_or((bytes, 0, NONE), |count| (0, bytes, params[count][0]));
            clauses.push(Clause {
                kind: if is_written { clause::WRITES } else { clause::READS },
                place,
                low,
                span,
                ones,
            });
        }
        let clauses = clauses.len() as u32 - first_clause;
        Contract {
            clobbers,
            stack_arguments,
            frame: frame + self.outline.allowance,
            first_clause,
            clauses,
            ..Contract::default()
        }
    }

    fn add_table(
        &self,
        draft: &mut Draft,
        dispatcher: &Dispatcher,
        code: u32,
        types: u32,
        contracts: &FxHashMap<FuncId, Contract>,
    ) {
        let DataContents::Functions(entries) = &self.program.data[dispatcher.code].contents else { return };
        let (first_type, first_contract) = (*dispatcher.callable.start(), draft.contracts.len() as u32);
        let general = |offset| Contract { flags: flag::TYPE, offset, ..Contract::default() };
        draft.contracts.extend((first_contract..).zip(dispatcher.callable.clone()).map(|(index, _)| general(index)));
        for (number, function) in dispatcher
            .numbers
            .iter()
            .zip(entries)
            .filter_map(|(number, entry)| Some((number, contracts.get(entry.as_ref()?)?)))
        {
            let general = &mut draft.contracts[(first_contract + number - first_type) as usize];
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

    /// Whatever lies between the typed fields is plain.
    fn fields(&self) -> Vec<Field> {
        let (runtime, context) = (&self.program.runtime, self.interface.internals.context);
        let field = |kind, low: u32, high: u32| Field { bytes: 4, kind, low, span: high.wrapping_sub(low), offset: 0 };
        let typed = self.sandbox.invariants.iter().map(|(&offset, invariant)| match *invariant {
            Invariant::Within(ref range) => (offset, field(kind::RANGED, *range.start(), *range.end())),
            Invariant::PointsTo(target) => (offset, field(kind::POINTER, target as u32, target as u32)),
        });
        let mut typed = Vec::from_iter(typed);
        let followed = [
            (runtime.traps.exit.frame(), kind::UNWIND),
            (runtime.stack.limit, kind::LIMIT),
            (runtime.fuel_in(FuelCounter::Field).map(|fuel| fuel.slice), kind::FUEL),
        ];
        typed.extend(followed.into_iter().filter_map(|(it, kind)| Some((it?.offset, field(kind, 0, 0)))));
        if let Some(((pointer, facts), stack)) = self.assumptions.stack_pointer.zip(runtime.guest_stack) {
            let [pointer, at_entry] = [(pointer, kind::GUEST_STACK), (stack.at_entry, kind::RANGED)]
                .map(|(it, kind)| (it.offset, field(kind, i32::MIN as u32, facts.smax as u32)));
            typed.extend([pointer, at_entry]);
        }
        typed.sort_by_key(|&(offset, _)| offset);
        let (mut fields, mut end) = (Vec::new(), context.wrapping_add_signed(self.sandbox.lowest));
        let typed =
            typed.into_iter().map(|(offset, field)| Field { offset: context.wrapping_add_signed(offset), ..field });
        for field in typed.chain([Field { offset: context, ..Field::default() }]) {
            fields
                .extend([Field { offset: end, bytes: field.offset - end, kind: kind::PLAIN, low: 0, span: 0 }, field]);
            end = field.offset + field.bytes;
        }
        fields.retain(|field| field.bytes > 0);
        fields
    }
}

fn range_clause(kind: u32, place: u32, Range { low, span, ones }: Range) -> Clause {
    Clause { kind, place, low, span, ones }
}

fn hints(kind: u32, facts: &Facts, places: &[u32]) -> impl Iterator<Item = Clause> {
    let ranges = (0..).zip(places).map(move |(word, &place)| (place, word_range(facts, word)));
    ranges.filter(|&(_, range)| range != Range::ANY).map(move |(place, range)| range_clause(kind, place, range))
}

/// The narrower of the signed and the unsigned range of a value's low or high word.
fn word_range(facts: &Facts, word: u32) -> Range {
    let views = [(i128::from(facts.umin), i128::from(facts.umax)), (facts.smin.into(), facts.smax.into())];
    let ends = views.map(|(low, high)| (low >> (32 * word), high >> (32 * word)));
    let (low, high) = ends.into_iter().min_by_key(|(low, high)| high - low).expect("there are two");
    let span = u32::try_from(high - low).unwrap_or(u32::MAX);
    Range { low: low as u32, span, ones: !(facts.zeros >> (32 * word)) as u32 }.tightened()
}
