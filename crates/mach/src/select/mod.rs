//! The part of instruction selection that is the same for every target.
//!
//! Blocks and instructions are visited backward, so a value is computed only if a user has asked for its register. A
//! value that was folded into all its users emits no code.

mod calls;
mod view;

use planish_ir::{Convention, Edge, Exit, Function, Op, Terminator, Trap, Value};
use smallvec::SmallVec;

use crate::convention::{Abi, Area, Binding, CallOperands, Callee, Location};
use crate::{At, Cause, Code, MachBlock, MachEdge, Reg};
pub use view::{Uses, View};

/// The registers of one value, the low word first.
pub type Regs = SmallVec<[Reg; 2]>;

/// An instruction by which control enters or leaves the function. Most are pseudo-instructions that are expanded when
/// the frame is added.
pub enum Control {
    Entry(Box<CallOperands>),
    /// With the IR's operation.
    Call(Op, Callee, Box<CallOperands>),
    TailCall(Callee, Box<CallOperands>),
    Return(Box<CallOperands>),
    Raise(Box<CallOperands>),
    Trap(Trap),
    Unreachable,
}

/// The used results of a call, or the used parameters of the function.
pub struct Incoming<I> {
    pub convention: Convention,
    pub values: Vec<(Value, Location)>,
    pub defs: Vec<Binding>,
    /// The instructions to emit after the call or the entry.
    pub after: Vec<I>,
}

/// A target's instruction selector. Methods emit by appending, in program order, to the buffer of [`Select::parts`].
pub trait Select<'a>: Sized {
    type Inst;
    type Abi: Abi;

    /// The view, the code, and the output buffer for the current IR instruction. The code's blocks have the same
    /// numbers as the IR's, and more may be added.
    fn parts(&mut self) -> (&mut View<'a>, &mut Code<Self::Inst>, &mut Vec<Self::Inst>);
    fn abi(&self) -> &Self::Abi;

    /// Whether any user has asked for the value's register.
    fn is_wanted(&self, value: Value) -> bool;
    fn regs(&mut self, value: Value) -> Regs;
    /// The registers that an edge passes for an argument.
    fn edge_regs(&mut self, value: Value) -> Regs {
        self.regs(value)
    }

    /// Selects anything but a call. Returns whether the target has the operation.
    fn inst(&mut self, value: Value) -> bool;
    /// Ends the block by taking edge 0 if the i32 is not zero, and otherwise edge 1.
    fn branch(&mut self, condition: Value);
    /// Ends the block with an [`Exit::Switch`] that has these edges, and returns the block's final edges.
    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge>;
    fn control(&mut self, control: Control);

    fn store_on_stack(&mut self, value: Value, area: Area, offset: u32);
    /// Returns a load for each of the value's registers, without emitting it.
    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Self::Inst)>;

    /// Binds an argument or a returned value to the registers of a location. A target overrides this method and
    /// [`Select::receive_in_registers`] if a convention passes values in another form than the function holds them in.
    fn pass_in_registers(&mut self, value: Value, location: Location, uses: &mut Vec<Binding>) {
        uses.extend(self.bindings(value, location));
    }

    fn receive_in_registers(&mut self, value: Value, location: Location, incoming: &mut Incoming<Self::Inst>) {
        incoming.defs.extend(self.bindings(value, location));
    }

    /// Pairs the value's registers with those of the location.
    fn bindings(&mut self, value: Value, location: Location) -> SmallVec<[Binding; 2]> {
        let ty = self.view().function.ty(value);
        let homes = match location {
            Location::Reg(reg) | Location::Split(reg, _) => [Some(reg), None],
            Location::Pair(low, high) => [Some(low), Some(high)],
            Location::Stack(_) => [None, None],
        };
        self.regs(value)
            .into_iter()
            .zip(homes.into_iter().flatten())
            .map(|(value, at)| Binding { value, at, ty })
            .collect()
    }

    fn view(&mut self) -> &mut View<'a> {
        self.parts().0
    }

    fn code<'s>(&'s mut self) -> &'s mut Code<Self::Inst>
    where
        'a: 's,
    {
        self.parts().1
    }

    /// Puts a switch's jump in a new block, and returns the edges of the range test: out of range, then in range.
    fn behind_range_test(&mut self, jump: Vec<Self::Inst>, edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (outside, odds) = (edges[0].clone(), edges.iter().map(|edge| edge.odds).sum());
        let inside = self.code().blocks.push(MachBlock {
            insts: jump.into_iter().map(At::from).collect(),
            edges,
            ..MachBlock::default()
        });
        let inside = MachEdge { odds, is_counted: outside.is_counted, ..MachEdge::plain(inside) };
        vec![outside, inside]
    }

    /// Selects the whole function.
    fn run(&mut self) -> Result<(), Cause> {
        let function = self.view().function;
        for _ in function.blocks.keys() {
            self.code().blocks.push(MachBlock::default());
        }
        for block in self.view().order.clone().into_iter().rev() {
            self.view().block = block;
            let data = &function.blocks[block];
            let mut reversed = Vec::new();
            self.view().origin = data.term.origin;
            self.code().blocks[block].edges = terminator(self, &data.term);
            flush(self, &mut reversed);
            for (position, &value) in data.insts.iter().enumerate().rev() {
                self.view().origin = function.values[value].origin;
                let op = function.op(value);
                if op.is_call() {
                    calls::call(self, value, &data.insts[position + 1..])?;
                } else if calls::is_received::<Self::Abi>(op) {
                    continue;
                } else if (op.has_effect() || self.is_wanted(value)) && !self.inst(value) {
                    return Err(Cause::NotLegal(op, function.ty(value)));
                }
                flush(self, &mut reversed);
            }
            if block == Function::ENTRY {
                calls::entry(self);
            } else {
                self.code().blocks[block].params = data.params.iter().flat_map(|&param| self.regs(param)).collect();
            }
            self.view().origin = function.sites.start();
            flush(self, &mut reversed);
            reversed.reverse();
            self.code().blocks[block].insts = reversed;
        }
        Ok(())
    }
}

fn flush<'a, S: Select<'a>>(selector: &mut S, reversed: &mut Vec<At<S::Inst>>) {
    let (view, _, out) = selector.parts();
    reversed.extend(At::all(out.drain(..).rev(), view.origin));
}

/// Selects the terminator, and returns the block's edges.
fn terminator<'a>(selector: &mut impl Select<'a>, term: &Terminator) -> Vec<MachEdge> {
    let is_counted = Edge::are_counted(&term.edges);
    let mut edges = Vec::with_capacity(term.edges.len());
    for (index, edge) in term.edges.iter().enumerate() {
        let args = edge.args.iter().flat_map(|&arg| selector.edge_regs(arg)).collect();
        edges.push(MachEdge { to: edge.to, args, odds: selector.view().odds(term, index, is_counted), is_counted });
    }
    match &term.exit {
        // The call instruction of a tail call ends the block itself.
        Exit::Jump | Exit::TailCall => {}
        Exit::Branch => selector.branch(term.args[0]),
        Exit::Switch(table) => return selector.switch(term.args[0], table, edges),
        Exit::Return => calls::ret(selector, &term.args),
        Exit::Raise => calls::raise(selector, term.args[0]),
        &Exit::Trap(trap) => selector.control(Control::Trap(trap)),
        Exit::Unreachable => selector.control(Control::Unreachable),
    }
    edges
}
