//! The routines of the fixed runtime, and the parts in which they come.

use planish_ir::{Convention, Signature, Type};
use planish_target::Os;

/// A unit of compilation. An object holds only the parts that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Stack,
    Mapping,
    Guard,
    Growth,
    Sharing,
    Calls,
    Stops,
    Loans,
    Types,
    Tails,
    Exceptions,
}

/// A star marks an argument that each of a module's symbols fixes. `plan/descriptor.rs` has the layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Routine {
    /// `(cache*, overshoot, unchecked)`: gives the lowest stack limit that is safe on the running thread, 0 if there is
    /// none, or all ones if the stack is too small.
    StackLimit,
    /// `(record*, first*, size*, capacity*, flags*, reserve*)`: unmaps what the record holds, and maps a memory that can
    /// grow to `capacity`. At least `reserve` bytes from `DATA` belong to the mapping. Gives 0 only if `SIZE` is `size`,
    /// and so many bytes at `DATA` are accessible and zero.
    Map,
    /// `(record*)`: gives back what [`Routine::Map`] put in the record, if anything, and zeroes `DATA`, `SIZE` and
    /// `CAPACITY`. It is safe on any storage, and gives 1.
    Unmap,
    /// `(record*, first*, size*, capacity*, flags*, context*, code_start*, code_end*, stub*, trap_address*)`: the same,
    /// with guard pages. If the code in that range faults in them while the context register holds `context`, it
    /// resumes at `stub`. The word at `trap_address`, unless that is 0, then gets the address of the instruction.
    MapGuarded,
    /// `(record*)`: like [`Routine::Unmap`], for what [`Routine::MapGuarded`] put in the record.
    UnmapGuarded,
    /// `(descriptor*, size)`: refuses a size below `SIZE` or above `CAPACITY`. Makes the new bytes accessible and zero,
    /// stores `SIZE`, and gives 0 on success.
    Grow,
    /// `(instance*, spec*, entries*)`: fills the instance's records, sets the elements of its own funcref tables to null,
    /// and gives 0. `entries` has the signed 32-bit distance from its start to each record's boxed entry.
    Share,
    /// `(reference, slots, tag*, fuel*)`: checks that the reference is not null and has this type, lends its instance the
    /// fuel unless that is 0, calls its boxed entry, and settles the loan. Gives the trap's code, or 0.
    CallForeign,
    /// `(fuel*)`: gives other than 0 if the instance, or any that has lent it fuel, has been asked to stop.
    IsStopped,
    /// `(fuel*)`: counts a call of an import in the instance's loan, if it has one, and gives 0.
    EnterHost,
    /// `(fuel*)`: undoes [`Routine::EnterHost`], and gives 0.
    LeaveHost,
    /// `(fuel*)`: settles the instance's loan, then its lender's, and so on up to one with a call of an import under way.
    /// Gives 0. None of the calls that those loans were for may return afterward.
    SettleLoans,
    /// `(instance*, exception*)`: copies the exception to the instance's channel, if the host has given it one. Gives 0.
    SendException,
    /// `(instance*, exception*)`: moves the channel's exception there, or else sets its tag to 0. Gives 0.
    ReceiveException,
    /// `(reference, tag*)`: gives 1 if the reference is not null and its function has this type or a subtype, or else 0.
    HasType,
    /// `(descriptor*, offset*, tag*, is_exact*)`: gives 1 if the table or the global, whose type lies at this offset, is
    /// declared to hold references to this type, or unless that `is_exact` to a subtype. Otherwise it gives 0.
    HoldsType,
    /// `(mailbox*, records*, count*)`: empties the instance's mailbox, puts its address in the records, and gives 0.
    OpenMailbox,
    /// `(reference, slots, site*, mailbox*)`: checks that the reference is not null and has the site's type, and copies the
    /// call to the mailbox. Gives the trap's code, or 0.
    PostCall,
    /// `(buffer, site*, mailbox*, fuel*)`: makes the mailbox's call as [`Routine::CallForeign`] would, then any that its callee
    /// has posted, and so on. Puts the last one's results in the buffer's first slots. Gives the trap's code, or 0.
    Trampoline,
}

/// Each with its name, its part and the number of its parameters.
const ROUTINES: &[(Routine, &str, Part, usize)] = &[
    (Routine::StackLimit, "stack_limit", Part::Stack, 3),
    (Routine::Map, "map", Part::Mapping, 6),
    (Routine::Unmap, "unmap", Part::Mapping, 1),
    (Routine::MapGuarded, "map_guarded", Part::Guard, 10),
    (Routine::UnmapGuarded, "unmap_guarded", Part::Guard, 1),
    (Routine::Grow, "grow", Part::Growth, 2),
    (Routine::Share, "share", Part::Sharing, 3),
    (Routine::CallForeign, "call_foreign", Part::Calls, 4),
    (Routine::IsStopped, "is_stopped", Part::Stops, 1),
    (Routine::EnterHost, "enter_host", Part::Loans, 1),
    (Routine::LeaveHost, "leave_host", Part::Loans, 1),
    (Routine::SettleLoans, "settle_loans", Part::Loans, 1),
    (Routine::SendException, "send_exception", Part::Exceptions, 2),
    (Routine::ReceiveException, "receive_exception", Part::Exceptions, 2),
    (Routine::HasType, "has_type", Part::Types, 2),
    (Routine::HoldsType, "holds_type", Part::Types, 4),
    (Routine::OpenMailbox, "open_mailbox", Part::Tails, 3),
    (Routine::PostCall, "post_call", Part::Tails, 4),
    (Routine::Trampoline, "trampoline", Part::Tails, 4),
];

impl Routine {
    fn row(self) -> (Routine, &'static str, Part, usize) {
        *ROUTINES.iter().find(|row| row.0 == self).expect("every routine has a row")
    }

    /// The name of its code. A module's symbols for it add a dot and a number.
    pub fn symbol(self) -> String {
        format!("planish.{}", self.row().1)
    }

    pub fn part(self) -> Part {
        self.row().2
    }

    pub fn signature(self, word: Type) -> Signature {
        Signature { params: vec![word; self.row().3], results: vec![word], convention: Convention::C }
    }
}

impl Part {
    /// The parts that a target has.
    pub fn all(os: Os) -> impl Iterator<Item = Part> {
        let of_linux =
            [Part::Stack, Part::Mapping, Part::Guard, Part::Growth].into_iter().filter(move |_| os.is_linux());
        of_linux.chain([
            Part::Sharing,
            Part::Calls,
            Part::Stops,
            Part::Loans,
            Part::Types,
            Part::Tails,
            Part::Exceptions,
        ])
    }

    pub fn routines(self) -> impl Iterator<Item = Routine> {
        ROUTINES.iter().filter(move |row| row.2 == self).map(|row| row.0)
    }

    pub fn text_section(self) -> &'static str {
        match self {
            Part::Stack => ".text.planish.stack",
            Part::Mapping => ".text.planish.mapping",
            Part::Guard => ".text.planish.guard",
            Part::Growth => ".text.planish.growth",
            Part::Sharing => ".text.planish.sharing",
            Part::Calls => ".text.planish.calls",
            Part::Stops => ".text.planish.stops",
            Part::Loans => ".text.planish.loans",
            Part::Types => ".text.planish.types",
            Part::Tails => ".text.planish.tails",
            Part::Exceptions => ".text.planish.exceptions",
        }
    }

    /// What the names of all its sections end with.
    pub fn section_suffix(self) -> &'static str {
        self.text_section().trim_start_matches(".text")
    }
}
