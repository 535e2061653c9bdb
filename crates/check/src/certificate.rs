//! The format of a certificate.
//!
//! It is [`VERSION`] in four little-endian bytes, and seven tables of [`Records`]: the [`Policy`], the room, the areas,
//! fields, contracts, clauses and tables. The functions' proofs follow. Where a word may be absent, [`NONE`] says so.
//!
//! Devices in the field read this version. A proof names symbols by their order, so the format includes which symbols each
//! instruction makes and which goals it sets.

use crate::records::records;
pub use crate::records::{Record, Records};
use crate::{Fault, Integer, Interval};

pub const VERSION: u32 = 5;
pub const NONE: u32 = u32::MAX;

records! {
    /// What holds of the whole object.
    Policy {
        /// See [`crate::isa::Isa::ID`].
        isa: u32,
        /// The offset of the context in the instance. The memories that it holds lie from there on.
        context: u32,
        /// The index of the plain field that holds tables' elements, which may be accessed at computed offsets.
        elements: u32,
        /// The index of the field that holds the records which the instance's own function references point to.
        records: u32,
        /// The area that has guard pages, how far those reach, and the function that a fault in them leads to.
        /// With no such area, the second is the number that [`flag::MEMORY`] asks for, and its upper half, unless that is
        /// 0, the one that it asks for in [`crate::isa::Isa::BIAS`].
        guarded: u32,
        guarded_bytes: u64,
        guard_stub: u32,
        /// The offset of the code that unwinds to the innermost entry. It is checked anew for each entry.
        leave: u32,
        /// The offset in an entry's frame of the host's platform register. Without it, no code changes that register.
        platform_slot: u32,
        /// A mask of the registers that no code changes, so that a trap need not restore them.
        unchanged: u64,
        /// Not 0 if code may call the host and go on, and so be re-entered.
        is_reentrant: u32,
        /// The most native stack that a call takes. `budget.rs` explains the next five.
        stack_bytes: u32,
        lead: u32,
        reach: u32,
        past_check: u32,
        past_check_to_import: u32,
        before_check: u32,
        /// The room for a suspended call's frames, which follows the first area.
        suspended_bytes: u32,
        /// The depth of the frame that traps return from, in each entry whose call may be suspended.
        catch_bytes: u32,
        /// In an image, the units that the unwinding code is given. [`crate::secrecy`] says what those are.
        trap_arguments: u64,
    }

    /// Bytes that stay at one address for a whole call. The first area is the instance.
    Area {
        /// See [`holds`].
        holds: u32,
        /// The bytes in one of the elements that its size counts.
        unit: u32,
        /// The range of its length. It may grow during a call.
        least: u64,
        most: u64,
    }

    /// A part of an area. The fields ascend, and code may touch nothing between them.
    Field {
        area: u32,
        offset: u32,
        bytes: u32,
        /// See [`kind`] and [`usage`].
        kind: u32,
        usage: u32,
        /// The area that it points to or measures.
        target: u32,
        /// The range of a number.
        low: u64,
        span: u64,
    }

    /// What a function needs and does. Functions come first, by offset, then imports by number, then tables' types.
    Contract {
        /// See [`flag`].
        flags: u32,
        /// Its offset in the code, or an import's number.
        offset: u32,
        size: u32,
        /// A mask of the registers that it may change.
        clobbers: u64,
        /// The bytes above its caller's stack pointer that hold arguments and results.
        stack_arguments: u32,
        /// The most by which it lowers that stack pointer.
        frame: u32,
        /// The most stack that it and its callees take before a check of the limit, in all and at a call of the host.
        stack: u32,
        stack_to_import: u32,
        first_clause: u32,
        clauses: u32,
        /// Where its proof lies among the proofs.
        proof: u32,
        proof_bytes: u32,
        /// In an image, the units that it is given and those that it gives back, and how many of the last bytes of
        /// `stack_arguments` are results.
        arguments: u64,
        results: u64,
        stack_results: u32,
    }

    /// A condition on an argument or a result. [`clause`] says what each kind makes of the last four members.
    Clause {
        kind: u32,
        /// A register's number, or the count of registers plus a number of words above the stack pointer.
        place: u32,
        /// See [`sort`].
        sort: u32,
        target: u32,
        low: u64,
        span: u64,
        ones: u64,
    }

    /// A table of functions, with a table of their types' numbers.
    Table {
        /// The offset in the code of the 32-bit words that give each function's distance from there.
        code: u32,
        types: u32,
        /// 0 if the table has no types, since every function in it has the first.
        type_bytes: u32,
        length: u32,
        /// So many numbers from `first_type` on can be called, under as many contracts from `first_contract` on.
        callable_types: u32,
        first_type: u32,
        first_contract: u32,
    }
}

/// What an [`Area`] holds.
pub mod holds {
    pub const FIELDS: u32 = 0;
    pub const BYTES: u32 = 1;
    pub const REFERENCES: u32 = 2;
}

/// Kinds of [`Field`].
pub mod kind {
    /// It may hold anything.
    pub const PLAIN: u32 = 0;
    pub const NUMBER: u32 = 1;
    pub const REFERENCE: u32 = 2;
    /// It points to its target. Code may only make it point `low` bytes into the instance.
    pub const POINTER: u32 = 3;
    /// It points to the frame that a trap returns from.
    pub const UNWIND: u32 = 4;
    /// The lowest stack pointer that recursion may reach.
    pub const LIMIT: u32 = 5;
    /// The slice of fuel.
    pub const FUEL: u32 = 6;
    /// The guest's stack pointer, whose range is from the least signed 32-bit number up to its first value.
    pub const GUEST_STACK: u32 = 7;
    /// The bytes of a suspended call's frames. Code may only make it 0.
    pub const SUSPENDED: u32 = 8;
}

/// Flags of a [`Field`].
pub mod usage {
    pub const READ_ONLY: u32 = 1 << 0;
    /// The initializer need not set it.
    pub const GIVEN: u32 = 1 << 1;
    /// Others may give it values outside its range.
    pub const VOLATILE: u32 = 1 << 2;
    /// Its target has at least so many elements.
    pub const FITS: u32 = 1 << 3;
    /// Code may only raise it, and no further than its target allows.
    pub const GROWS: u32 = 1 << 4;
}

/// Flags of a [`Contract`].
pub mod flag {
    /// The host may call it. Any other function is private.
    pub const ENTRY: u32 = 1 << 0;
    /// The entry that gives the fields their first values, or returns a code other than 0.
    pub const INIT: u32 = 1 << 1;
    /// The entry after which they have none.
    pub const DEINIT: u32 = 1 << 2;
    pub const IMPORT: u32 = 1 << 3;
    /// An import that calls no entry.
    pub const LIBRARY: u32 = 1 << 4;
    /// It is no function, but holds of each that a table has under one type.
    pub const TYPE: u32 = 1 << 5;
    pub const RETURNS: u32 = 1 << 6;
    /// It needs the fields to have their values.
    pub const FIELDS: u32 = 1 << 7;
    /// It needs that, and the context in its register.
    pub const CONTEXT: u32 = 1 << 8;
    /// It needs the address of the guarded area in its register, or with no such area the policy's number.
    pub const MEMORY: u32 = 1 << 9;
    /// It needs a frame for traps to return from.
    pub const TRAPS: u32 = 1 << 10;
    /// It needs a limit on the stack.
    pub const LIMITED: u32 = 1 << 11;
    /// It needs the guest's stack pointer to be no lower than active frames can make it.
    pub const GUEST_STACK: u32 = 1 << 12;
    /// It takes fuel in each of its loops, and before it calls another such function.
    pub const METERED: u32 = 1 << 13;
    /// It gives a new slice of fuel.
    pub const REFILL: u32 = 1 << 14;
    /// A private function whose call may be suspended, and so may go on elsewhere on the stack.
    pub const SUSPENDS: u32 = 1 << 15;
    /// Its code is [`crate::isa::Isa::CAPTURE`], or [`crate::isa::Isa::RESTORE`].
    pub const CAPTURE: u32 = 1 << 16;
    pub const RESTORE: u32 = 1 << 17;
    /// Only entries call it, so it takes no fuel before its own calls.
    pub const ENTRY_BODY: u32 = 1 << 18;
    /// It may come to `RESTORE`. The host calls such an entry only to resume a call.
    pub const RESUMES: u32 = 1 << 19;
    /// An entry whose call may be suspended, or may resume one. Its buffers must last until that call is over.
    pub const SUSPENDABLE: u32 = 1 << 20;
    /// No check of the limit counts in it, so its `stack` includes all its calls. Such an entry calls no import, and
    /// nothing that needs a limit.
    pub const UNCHECKED: u32 = 1 << 21;
    /// It needs the stack aligned as for a C function, since it may come to call one.
    pub const ALIGNED: u32 = 1 << 22;
    /// It leaves [`crate::isa::Isa::SCRATCH`] as it finds them. This and the next mean something only in an image.
    pub const KEEPS_SCRATCH: u32 = 1 << 23;
    /// It reads no buffer that it may write. An entry must not, since those hold what the host has left there.
    pub const WRITE_ONLY: u32 = 1 << 24;
    /// What the caller of a private function must provide.
    pub const NEEDS: u32 = CONTEXT | MEMORY | TRAPS | LIMITED | GUEST_STACK | SUSPENDS | ALIGNED;
    /// The functions whose bytes are matched, and not proved.
    pub const MATCHED: u32 = CAPTURE | RESTORE;
    /// The entries that cannot rely on the fields.
    pub const BARE: u32 = INIT | DEINIT;
}

/// Kinds of [`Clause`].
pub mod clause {
    /// These two give a range.
    pub const ARGUMENT: u32 = 0;
    pub const RESULT: u32 = 1;
    /// The argument points `low` bytes into the area `target`, or without one into the code.
    pub const ADDRESS: u32 = 2;
    /// The argument points to a buffer of `low` bytes, and `span` more for each unit in any place `target`, which has
    /// the `sort`. Its first `ones` bytes hold references.
    pub const READS: u32 = 3;
    pub const WRITES: u32 = 4;
    /// The import has set the field `target` if its result is 0.
    pub const SETS: u32 = 5;
    /// The word on the stack only aligns a C function's next argument. These ascend.
    pub const GAP: u32 = 6;
}

/// What a [`Clause`] speaks of.
pub mod sort {
    pub const WORD: u32 = 0;
    /// The low 32 bits, above which there are zeros.
    pub const NARROW: u32 = 1;
    /// The low 32 bits.
    pub const LOW: u32 = 2;
    pub const REFERENCE: u32 = 3;
    /// Only for a result: the address of as many readable bytes as the result in the place `target` says.
    pub const READABLE: u32 = 4;
}

impl Contract {
    #[inline]
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn is_host(&self) -> bool {
        self.flags & (flag::IMPORT | flag::LIBRARY) == flag::IMPORT
    }

    /// Whether it is the host's, never returns, and takes nothing that the check follows.
    pub fn is_final(&self) -> bool {
        self.is_host() && !self.has(flag::RETURNS) && (self.stack_arguments, self.clauses) == (0, 0)
    }
}

impl Field {
    pub fn is(&self, usage: u32) -> bool {
        self.usage & usage != 0
    }

    pub fn range<W: Integer>(&self) -> Interval<W> {
        Interval { low: W::wrap(self.low), span: W::wrap(self.span), ones: W::MAX }
    }
}

impl Clause {
    /// The range, unless it says nothing.
    pub fn range<W: Integer>(&self) -> Option<Interval<W>> {
        let all = if self.sort == sort::WORD { W::MAX } else { W::of(u32::MAX) };
        let [low, span, ones] = [self.low, self.span, self.ones].map(|it| W::wrap(it) & all);
        (span & ones != all && self.sort != sort::REFERENCE).then_some(Interval { low, span, ones })
    }

    /// The range of a symbol that has the bits which the clause speaks of.
    pub fn promise<W: Integer>(&self) -> Interval<W> {
        self.range().map_or(Interval::ANY, |it| if self.sort == sort::WORD { it } else { it.widened() })
    }
}

#[derive(Clone, Copy)]
pub struct Certificate<'a> {
    pub policy: Policy,
    /// How many items of each [`crate::Store`] are enough for any function. Only an image says, and nothing relies on it.
    pub room: Records<'a, u32>,
    pub areas: Records<'a, Area>,
    pub fields: Records<'a, Field>,
    pub contracts: Records<'a, Contract>,
    pub clauses: Records<'a, Clause>,
    pub tables: Records<'a, Table>,
    pub proofs: &'a [u8],
}

impl<'a> Certificate<'a> {
    #[inline(never)]
    pub fn parse(bytes: &'a [u8]) -> Option<Certificate<'a>> {
        let at = &mut bytes.starts_with(&VERSION.to_le_bytes()).then_some(4)?;
        Some(Certificate {
            policy: Records::take(bytes, at)?.get(0).ok()?,
            room: Records::take(bytes, at)?,
            areas: Records::take(bytes, at)?,
            fields: Records::take(bytes, at)?,
            contracts: Records::take(bytes, at)?,
            clauses: Records::take(bytes, at)?,
            tables: Records::take(bytes, at)?,
            proofs: bytes.get(*at..)?,
        })
    }

    /// The contract of the function that starts at `offset`, and its index.
    pub fn function(&self, offset: u32) -> Option<(u32, Contract)> {
        self.contract(0, offset)
    }

    pub fn import(&self, number: u32) -> Option<(u32, Contract)> {
        self.contract(flag::IMPORT, number)
    }

    fn contract(&self, group: u32, offset: u32) -> Option<(u32, Contract)> {
        let found = self.contracts.last_up_to([group, offset], flag::IMPORT | flag::TYPE);
        let (index, _) = found.filter(|(_, key)| (key[0], key[1]) == (group, offset))?;
        Some((index, self.contracts.get(index).ok()?))
    }

    /// The field that has the byte at an offset in an area, and its index.
    pub fn field_at(&self, area: u32, offset: u32) -> Option<(u32, Field)> {
        let (index, _) = self.fields.last_up_to([area, offset], u32::MAX)?;
        let field = self.fields.get(index).ok()?;
        (field.area == area && offset - field.offset < field.bytes).then_some((index, field))
    }

    /// A contract's clauses, with their indices.
    pub fn clauses_of<'s>(
        &'s self,
        contract: &Contract,
    ) -> impl Iterator<Item = Result<(u32, Clause), Fault>> + use<'s, 'a> {
        let (clauses, first) = (&self.clauses, contract.first_clause);
        (first..first.saturating_add(contract.clauses)).map(move |index| Ok((index, clauses.get(index)?)))
    }
}
