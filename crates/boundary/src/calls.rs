//! The calls across the boundary: each contract must agree with a C call of the type that the image states.

use planish_check::Certificate;
use planish_check::certificate::{Clause, Contract, NONE, clause, flag, sort};
use planish_image::names::letter;
use planish_image::{Header, Image, MEMORY_STACK_BYTES, PEEK_BYTES, flag as image_flag, prefix};

use crate::{Arguments, Breach, Port, ensure};

/// The letter of the room that a sparse memory's bytes are copied to. No table has it.
const PEEKED: u8 = 0;

/// More than the words of a vector.
const CLAUSES_PER_LETTER: usize = 8;

/// A pointer that a C function of some type is given.
#[derive(Clone, Copy)]
enum Pointer {
    Instance,
    /// To so many bytes that it may write.
    Fixed(u32),
    /// To a vector, which an import may also write.
    Vector,
    /// This is no pointer, but a word of stack that holds nothing.
    Gap,
    /// To as many bytes as the argument in the place `count` says.
    Counted {
        kind: u32,
        count: u32,
    },
}

/// The letters of the parameters and of the results.
type Signature<'a> = (&'a [u8], &'a [u8]);

struct Calls<'a> {
    certificate: &'a Certificate<'a>,
    header: &'a Header,
}

pub fn check<P: Port>(image: &Image, certificate: &Certificate) -> Result<(), Breach> {
    let (header, mut imports) = (&image.header, image.imports());
    let calls = Calls { certificate, header };
    let bytes = P::veneer_bytes(header.features) as usize;
    for (number, veneer) in (0..).zip(image.veneers().chunks(bytes)) {
        let wanted = P::veneer(header.features, prefix::IMPORTS + 4 * number);
        let is_true = wanted.is_some_and(|wanted| wanted.as_ref().get(..bytes) == Some(veneer));
        let called = imports.next().and_then(|import| import.signature()).zip(certificate.import(number));
        let is_kept = called.is_some_and(|(signature, (_, contract))| calls.suits_import::<P>(&contract, signature));
        ensure(is_true && is_kept, Breach::Import(number))?;
    }

    // The loader does not expect the last two to be suspended, and its buffer would not last.
    let is_sparse = header.place != 0;
    let own: [(bool, u32, u32, &[u8]); 5] = [
        (true, header.init, flag::INIT, &[]),
        (true, header.deinit, flag::DEINIT, &[]),
        (header.has(image_flag::SUSPEND), header.resume, flag::SUSPENDABLE | flag::RESUMES, &[]),
        (is_sparse, header.place, 0, &[letter::I32; 2]),
        (is_sparse, header.peek, 0, &[letter::I32, letter::I32, PEEKED]),
    ];
    for (is_called, entry, role, params) in own {
        let has_role = |entry: Contract| entry.flags & (flag::BARE | flag::SUSPENDABLE | flag::RESUMES) == role;
        ensure(!is_called || calls.entry::<P>(entry, (params, &[])).is_some_and(has_role), Breach::Entry)?;
    }

    for entry in [header.place, header.peek].into_iter().filter(|_| is_sparse) {
        let is_small = |it: Contract| it.has(flag::UNCHECKED) && it.stack <= MEMORY_STACK_BYTES;
        ensure(calls.contract_at::<P>(entry).is_some_and(is_small), Breach::Stack)?;
    }

    for (position, export) in (0..).zip(image.exports()).filter(|(_, export)| !export.is_global()) {
        let entry = export.signature().and_then(|signature| calls.entry::<P>(export.value, signature));
        let entry = entry.filter(|it| !it.has(flag::BARE | flag::RESUMES)).ok_or(Breach::Export(position))?;
        ensure(entry.has(flag::METERED) || !header.has(image_flag::FUEL), Breach::Flags)?;
    }
    Ok(())
}

impl Calls<'_> {
    fn clauses(&self, contract: &Contract) -> impl Iterator<Item = Clause> {
        self.certificate.clauses_of(contract).flatten().map(|(_, clause)| clause)
    }

    /// Gives `visit` each pointer with its place, in order, and returns the arguments when all are placed.
    fn lay_out<P: Port>(
        &self,
        (params, results): Signature,
        visit: &mut dyn FnMut(u32, Pointer),
    ) -> Option<P::Arguments> {
        let mut arguments = P::Arguments::new(self.header.has(image_flag::HARD_FLOAT));
        visit(arguments.word(), Pointer::Instance);
        let mut params = params.iter();
        while let Some(&param) = params.next() {
            match param {
                letter::I32 | letter::FUNCREF | letter::EXTERNREF | letter::EXNREF => _ = arguments.word(),
                letter::V128 if P::Arguments::VECTORS_BY_REFERENCE => visit(arguments.word(), Pointer::Vector),
                letter::I64 | letter::F32 | letter::F64 | letter::V128 => {
                    arguments.other(param).into_iter().for_each(|gap| visit(gap, Pointer::Gap))
                }
                letter::TIME => visit(arguments.word(), Pointer::Fixed(8)),
                PEEKED => visit(arguments.word(), Pointer::Fixed(PEEK_BYTES)),
                letter::SOURCE | letter::DESTINATION if params.next() == Some(&letter::I32) => {
                    let kind = if param == letter::SOURCE { clause::READS } else { clause::WRITES };
                    let place = arguments.word();
                    visit(place, Pointer::Counted { kind, count: arguments.word() });
                }
                _ => return None,
            }
        }
        for &result in results {
            let bytes = match result {
                letter::I32 | letter::F32 | letter::FUNCREF | letter::EXTERNREF | letter::EXNREF => 4,
                letter::I64 | letter::F64 => 8,
                letter::V128 => 16,
                _ => return None,
            };
            visit(arguments.word(), Pointer::Fixed(bytes));
        }
        Some(arguments)
    }

    /// If the contract's pointers are the first of the signature's, in order, and its gaps are all of the
    /// signature's: whether it has all the pointers, and the arguments.
    fn compare<P: Port>(&self, contract: &Contract, signature: Signature) -> Option<(bool, P::Arguments)> {
        // The type's own bytes pay for the work on its clauses.
        (contract.clauses as usize <= CLAUSES_PER_LETTER * (1 + signature.0.len() + signature.1.len())).then_some(())?;
        // The checker has seen to it that nothing is assumed of the numbers that the host gives.
        let is_number = |it: &Clause| it.kind <= clause::RESULT && it.sort != sort::REFERENCE;
        let mut stated = self.clauses(contract).filter(|it| !is_number(it) && it.kind != clause::GAP);
        let mut gaps = self.clauses(contract).filter(|it| it.kind == clause::GAP).map(|it| it.place);
        let (mut are_same, mut are_all) = (true, true);
        let arguments = self.lay_out::<P>(signature, &mut |place, pointer| {
            let wanted = match pointer {
                Pointer::Gap => return are_same &= gaps.next() == Some(place),
                Pointer::Vector => (if contract.is_host() { clause::WRITES } else { clause::READS }, NONE, 16, 0),
                Pointer::Instance => (clause::ADDRESS, 0, 0, 0),
                Pointer::Fixed(bytes) => (clause::WRITES, NONE, bytes.into(), 0),
                Pointer::Counted { kind, count } => (kind, count, 0, 1),
            };
            let Some(it) = stated.next() else { return are_all = false };
            are_same &= (it.kind, it.target, it.low, it.span) == wanted
                && (it.place, it.sort, it.ones) == (place, sort::WORD, 0);
        })?;
        (are_same && stated.next().is_none() && gaps.next().is_none()).then_some((are_all, arguments))
    }

    /// Whether the code must give all that a function of the firmware's takes, and expects no more of it.
    fn suits_import<P: Port>(&self, contract: &Contract, signature: Signature) -> bool {
        contract.is_host()
            && contract.has(flag::RETURNS)
            && self.compare::<P>(contract, signature).is_some_and(|(all, taken)| {
                all && taken.stack_bytes() <= contract.stack_arguments && taken.units() & !contract.arguments == 0
            })
    }

    fn contract_at<P: Port>(&self, entry: u32) -> Option<Contract> {
        Some(self.certificate.function(entry.checked_sub(Header::BYTES + P::CODE_BIT)?)?.1)
    }

    /// The contract of an entry, if a C call with the signature provides all that it needs.
    fn entry<P: Port>(&self, entry: u32, signature: Signature) -> Option<Contract> {
        let contract = self.contract_at::<P>(entry)?;
        let (_, given) = self.compare::<P>(&contract, signature)?;
        let is_fit = contract.has(flag::ENTRY)
            && contract.has(flag::RETURNS)
            && contract.stack_arguments <= given.stack_bytes()
            && contract.arguments & !given.units() == 0
            && (contract.results >> P::RESULT & 1 == 1 || contract.has(flag::DEINIT));
        is_fit.then_some(contract)
    }
}
