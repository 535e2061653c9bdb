//! Lends a range of linear memory to the host. A memory need not lie in one piece, so callers loop over the pieces.

use planish_ir::{SparseMemory, SparseRoutine, Trap, Value};

use super::Emitter;

/// What the host will do with a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
}

/// Bytes of a guest's that are contiguous in the host's addresses.
#[derive(Clone, Copy)]
pub struct Piece {
    pub pointer: Value,
    /// An i32.
    pub length: Value,
}

/// An `address` has the memory's address type, and a `length` is an i32.
impl Emitter<'_> {
    /// Traps unless all of the range is in bounds.
    pub fn check_range(&mut self, index: u32, address: Value, length: Value) {
        let count = self.widen(length);
        self.checked_range(index, address, count);
    }

    /// Checks the range likewise, and gives its first piece, which is empty only if the range is. The piece holds until
    /// the memory is next written.
    pub fn first_piece(&mut self, index: u32, address: Value, length: Value, intent: Intent) -> Piece {
        let count = self.widen(length);
        let pointer = self.checked_range(index, address, count);
        match (&self.plan.sparse, intent) {
            (None, _) => Piece { pointer, length },
            (Some(_), Intent::Read) => {
                let view = self.call_sparse(SparseRoutine::View, &[pointer, length], 2);
                Piece { pointer: view[0], length: self.min_unsigned(length, view[1]) }
            }
            // The host may fill only the start of a large buffer, so the rest gets no RAM yet.
            (Some(_), Intent::Write) => {
                let most = self.i32(SparseMemory::GRANULE);
                let length = self.min_unsigned(length, most);
                let pointer =
                    self.place_sparse(pointer, length, |this, failed| this.trap_if(failed, Trap::OutOfMemory));
                Piece { pointer, length }
            }
        }
    }
}
