//! The format of a certificate.
//!
//! It is a sequence of little-endian words: [`VERSION`], the [`Policy`], and the lengths and records of the fields,
//! contracts, clauses and tables. The functions' proofs follow, as bytes. Where a word may be absent, [`NONE`] says so.

use core::marker::PhantomData;

use crate::{Fault, Range};

pub const VERSION: u32 = 1;
pub const NONE: u32 = u32::MAX;

/// A structure of words.
pub trait Record: Copy {
    const WORDS: usize;
    fn from_words(word: impl FnMut() -> u32) -> Self;
    fn words(&self) -> impl Iterator<Item = u32>;
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u32,)*
        }

        impl Record for $name {
            const WORDS: usize = [$(stringify!($field)),*].len();

            #[inline]
            fn from_words(mut word: impl FnMut() -> u32) -> $name {
                $name { $($field: word(),)* }
            }

            fn words(&self) -> impl Iterator<Item = u32> {
                [$(self.$field),*].into_iter()
            }
        }
    )*};
}

records! {
    /// What holds of the whole object.
    Policy {
        /// See [`crate::isa::Isa::ID`].
        isa,
        instance_bytes,
        /// The offset of the context in the instance. The fields lie below it, and the memories above.
        context,
        /// The index of the plain field that holds the tables' elements, which may be accessed at computed offsets.
        elements,
        /// The offset of the code that unwinds to the innermost entry. It is checked anew for each entry.
        leave,
        /// The offset in an entry's frame of the host's platform register. Without it, no code changes that register.
        platform_slot,
        /// A mask of the registers that no code changes, so that a trap need not restore them.
        unchanged,
        /// Not 0 if code may call an import that returns, and so be re-entered.
        is_reentrant,
        /// The most native stack that a call takes. `budget.rs` explains the next five.
        stack_bytes,
        lead,
        reach,
        past_check,
        past_check_to_import,
        before_check,
    }

    /// A part of the instance's state. The fields ascend, and code may touch nothing between them.
    Field {
        /// From the start of the instance.
        offset,
        bytes,
        /// See [`kind`].
        kind,
        /// The range of what a word may hold, unless it is plain.
        low,
        span,
    }

    /// What a function needs and does. Functions come first, by offset, then imports by number, then tables' types.
    Contract {
        /// See [`flag`].
        flags,
        /// Its offset in the code, or an import's number.
        offset,
        size,
        /// A mask of the registers that it may change.
        clobbers,
        /// The bytes above its stack pointer that hold arguments and results.
        stack_arguments,
        /// The most by which it lowers the stack pointer.
        frame,
        /// The most stack that it and its callees take before a check of the limit, in all and at a call of an import.
        stack,
        stack_to_import,
        first_clause,
        clauses,
        /// The offset of its proof among the proofs.
        proof,
        proof_bytes,
    }

    /// A condition on an argument or a result.
    Clause {
        /// See [`clause`].
        kind,
        /// A register's number, or the count of registers plus a number of words above the stack pointer.
        place,
        /// A range. For a buffer, `low` bytes and `span` more for each unit in the place `ones`, unless that is absent.
        low,
        span,
        ones,
    }

    /// A table of functions, with a table of their types' numbers.
    Table {
        /// The offset in the code of the words that give each function's distance from there.
        code,
        types,
        type_bytes,
        length,
        /// So many numbers from `first_type` on can be called, under as many contracts from `first_contract` on.
        callable_types,
        first_type,
        first_contract,
    }
}

/// Kinds of [`Field`].
pub mod kind {
    /// It may hold anything.
    pub const PLAIN: u32 = 0;
    pub const RANGED: u32 = 1;
    /// It holds the context plus a number in its range.
    pub const POINTER: u32 = 2;
    /// It points to the frame that a trap returns from.
    pub const UNWIND: u32 = 3;
    /// The lowest stack pointer that recursion may reach.
    pub const LIMIT: u32 = 4;
    /// The guest's stack pointer, whose range is from the least signed word up to its first value.
    pub const GUEST_STACK: u32 = 5;
    /// The slice of fuel.
    pub const FUEL: u32 = 6;
}

/// Flags of a [`Contract`].
pub mod flag {
    /// The host may call it. Any other function is private.
    pub const ENTRY: u32 = 1 << 0;
    /// An entry that gives the fields their first values.
    pub const INIT: u32 = 1 << 1;
    pub const IMPORT: u32 = 1 << 2;
    /// It is no function, but holds of each that a table has under one type.
    pub const TYPE: u32 = 1 << 3;
    pub const RETURNS: u32 = 1 << 4;
    /// A private function needs the context in its register, and the fields in their ranges.
    pub const CONTEXT: u32 = 1 << 5;
    /// It needs a frame for traps to return from.
    pub const TRAPS: u32 = 1 << 6;
    /// It needs a limit on the stack.
    pub const LIMITED: u32 = 1 << 7;
    /// It needs the guest's stack pointer to be no lower than active frames can make it.
    pub const GUEST_STACK: u32 = 1 << 8;
    /// It takes fuel in each of its loops, and before it calls another such function.
    pub const METERED: u32 = 1 << 9;
    /// It gives a new slice of fuel.
    pub const REFILL: u32 = 1 << 10;
    /// What a caller must provide.
    pub const NEEDS: u32 = CONTEXT | TRAPS | LIMITED | GUEST_STACK;
}

/// Kinds of [`Clause`].
pub mod clause {
    pub const ARGUMENT: u32 = 0;
    pub const RESULT: u32 = 1;
    /// The argument is the instance's address.
    pub const INSTANCE: u32 = 2;
    /// The argument points to a buffer.
    pub const READS: u32 = 3;
    pub const WRITES: u32 = 4;
}

impl Contract {
    #[inline]
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }
}

impl Field {
    pub fn range(&self) -> Range {
        Range::between(self.low, self.low.wrapping_add(self.span))
    }
}

impl Clause {
    pub fn range(&self) -> Range {
        Range { low: self.low, span: self.span, ones: self.ones }
    }
}

#[derive(Clone, Copy)]
pub struct Records<'a, R> {
    words: &'a [[u8; 4]],
    record: PhantomData<R>,
}

impl<'a, R: Record> Records<'a, R> {
    fn take(words: &mut &'a [[u8; 4]], count: u32) -> Option<Self> {
        Some(Records { words: words.split_off(..R::WORDS.checked_mul(count as usize)?)?, record: PhantomData })
    }

    fn take_counted(words: &mut &'a [[u8; 4]]) -> Option<Self> {
        let count = u32::from_le_bytes(*words.split_off_first()?);
        Records::take(words, count)
    }

    pub fn count(&self) -> u32 {
        (self.words.len() / R::WORDS) as u32
    }

    #[inline]
    pub fn get(&self, index: u32) -> Result<R, Fault> {
        let mut words = self.words.chunks_exact(R::WORDS).nth(index as usize).ok_or(Fault::Malformed)?.iter();
        Ok(R::from_words(|| words.next().map_or(0, |&word| u32::from_le_bytes(word))))
    }

    pub fn iter(self) -> impl Iterator<Item = R> {
        (0..self.count()).flat_map(move |index| self.get(index))
    }

    /// The last record of which `is_early` holds, and its index. It must hold of all that come before.
    pub fn last_where(&self, is_early: impl Fn(&R) -> bool) -> Option<(u32, R)> {
        let (mut start, mut end) = (0, self.count());
        while start < end {
            let middle = start.midpoint(end);
            if is_early(&self.get(middle).ok()?) { start = middle + 1 } else { end = middle }
        }
        Some((start.checked_sub(1)?, self.get(start - 1).ok()?))
    }
}

#[derive(Clone, Copy)]
pub struct Certificate<'a> {
    pub policy: Policy,
    pub fields: Records<'a, Field>,
    pub contracts: Records<'a, Contract>,
    pub clauses: Records<'a, Clause>,
    pub tables: Records<'a, Table>,
    pub proofs: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Certificate<'a>> {
        let (all, _) = bytes.as_chunks();
        let words = &mut &*all;
        words.split_off_first().filter(|&&version| u32::from_le_bytes(version) == VERSION)?;
        Some(Certificate {
            policy: Records::take(words, 1)?.get(0).ok()?,
            fields: Records::take_counted(words)?,
            contracts: Records::take_counted(words)?,
            clauses: Records::take_counted(words)?,
            tables: Records::take_counted(words)?,
            proofs: &bytes[4 * (all.len() - words.len())..],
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
        let key = |contract: &Contract| (contract.flags & (flag::IMPORT | flag::TYPE), contract.offset);
        self.contracts.last_where(|it| key(it) <= (group, offset)).filter(|(_, it)| key(it) == (group, offset))
    }

    /// A contract's clauses, with their indices.
    pub fn clauses_of(&self, contract: &Contract) -> impl Iterator<Item = Result<(u32, Clause), Fault>> + use<'a> {
        let (clauses, first) = (self.clauses, contract.first_clause);
        (first..first.saturating_add(contract.clauses)).map(move |index| Ok((index, clauses.get(index)?)))
    }
}
