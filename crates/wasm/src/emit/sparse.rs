//! Calls of a sparse memory's runtime. The optimizer makes those for the guest's own loads, stores, copies and fills.

use planish_ir::{Args, Lanes, Op, SparseMemory, SparseRoutine, Trap, Type, Value, VectorOp};

use super::Emitter;

impl Emitter<'_> {
    fn sparse_memory(&self) -> SparseMemory {
        self.plan.sparse.as_ref().expect("the memory is sparse").memory
    }

    pub fn call_sparse(&mut self, routine: SparseRoutine, args: &[Value], results: usize) -> Args {
        let routine = self.sparse_memory().routine(routine);
        self.call(Op::Call(routine), args, &vec![Type::I32; results])
    }

    /// Gives RAM to a range that is in bounds, and gives its native address. That holds until the next write to the
    /// memory. `refuse` gets each condition under which there is no RAM.
    pub fn place_sparse(&mut self, address: Value, length: Value, refuse: impl Fn(&mut Self, Value)) -> Value {
        let offset = self.call_sparse(SparseRoutine::Place, &[address, length], 1)[0];
        let has_failed = self.binary_with(Op::Eq, offset, 0);
        refuse(self, has_failed);
        // The isolation check believes nothing that the runtime says.
        let (ram, context) = (self.i32(self.sparse_memory().ram_bytes), self.context());
        self.if_exceeds(offset, length, ram, refuse);
        self.binary(Op::Add, context, offset)
    }

    /// A vector is stored by one call, so that none of it is written unless all can be.
    pub(super) fn store_sparse_vector(&mut self, address: Value, vector: Value) {
        let mut args = vec![address];
        for lane in 0..4 {
            let lane = self.i32(lane);
            args.push(self.vector(VectorOp::Extract, Lanes::I32, &[vector, lane]));
        }
        let is_written = self.call_sparse(SparseRoutine::Store128, &args, 1)[0];
        let has_failed = self.binary_with(Op::Eq, is_written, 0);
        self.trap_if(has_failed, Trap::OutOfMemory);
    }
}
