//! Emits the code that counts. The instance holds the whole profile file as plain fields, all but its checksum.

use planish_ir::{Edge, Op, Space, Terminator, Type};

use super::{CountedBranch, format};
use crate::emit::Emitter;

impl Emitter<'_> {
    /// Writes the file's header, and clears the counts.
    pub(crate) fn init_profile(&mut self) {
        let Some((file, survey)) = self.plan.layout.profile.zip(self.plan.survey.as_ref()) else { return };
        for (offset, word) in (file..).step_by(4).zip(format::header(survey)) {
            let word = self.i32(word);
            self.store_field(offset, word);
        }
        let first = format::counter_offset(0);
        let bytes = format::file_bytes(survey.counters) - u64::from(first);
        let args = [self.state_address(file + first as i32), self.i32(0), self.word(bytes)];
        self.inst(Op::Fill(Space::Indirect), Type::Void, &args);
    }

    /// Adds one to a counter, unless it is at its maximum.
    pub(crate) fn count(&mut self, counter: u32) {
        let Some(file) = self.plan.layout.profile else { return };
        let field = file + format::counter_offset(counter) as i32;
        let before = self.load_field(Type::I32, field);
        let has_room = self.binary_with(Op::Ne, before, u32::MAX.into());
        let after = self.binary(Op::Add, before, has_room);
        self.store_field(field, after);
    }

    /// Puts a block that counts on each edge of these branches.
    pub(crate) fn count_edges(&mut self, branches: &[CountedBranch]) {
        if self.plan.layout.profile.is_none() {
            return;
        }
        for &(block, first) in branches {
            for index in 0..self.function.blocks[block].term.edges.len() {
                let between = self.function.add_block(&[]);
                let edge = &mut self.function.blocks[block].term.edges[index];
                let onward = std::mem::replace(edge, Edge::weighted(between, &[], edge.weight));
                self.block = between;
                self.count(first + index as u32);
                self.end(Terminator::jump(onward));
            }
        }
    }
}
