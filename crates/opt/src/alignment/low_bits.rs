//! Finds what is known of the two lowest bits of each integer, through loops, calls and the guest's stack pointer.
//!
//! Each value is a node of one graph. It starts as never computed, and only ever loses knowledge, at most three times, so
//! the work is linear. These facts decide no bounds check, so the isolation check need not find them.

use cranelift_entity::{EntityRef, SecondaryMap};
use planish_ir::{Access, CallGraph, Exit, FuncId, Function, Op, Program, Type, Value};

use super::{doubtful, set_alignment};
use crate::calls::is_called_only_directly;
use crate::loops::Affine;

/// So many of the lowest bits, up to 2, are those of `bits`. Its others are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LowBits {
    pub count: u8,
    pub bits: u8,
}

impl LowBits {
    const UNKNOWN: LowBits = LowBits { count: 0, bits: 0 };

    fn new(count: u8, bits: u8) -> LowBits {
        LowBits { count: count.min(2), bits: bits & ((1 << count.min(2)) - 1) }
    }

    pub fn exactly(bits: u64) -> LowBits {
        LowBits::new(2, bits as u8)
    }

    /// How many of the lowest bits are known to be zero.
    fn zeros(self) -> u8 {
        self.count.min(self.bits.trailing_zeros() as u8)
    }

    fn or(self, other: LowBits) -> LowBits {
        LowBits::new(self.count.min(other.count).min((self.bits ^ other.bits).trailing_zeros() as u8), self.bits)
    }

    /// Of an operation's result. A shift is given as a product.
    pub fn of_op(op: Op, a: LowBits, b: LowBits) -> LowBits {
        let both = a.count.min(b.count);
        match op {
            Op::Add => LowBits::new(both, a.bits + b.bits),
            Op::Sub => LowBits::new(both, a.bits.wrapping_sub(b.bits)),
            Op::Or => LowBits::new(both, a.bits | b.bits),
            Op::Xor => LowBits::new(both, a.bits ^ b.bits),
            Op::And => LowBits::new(both.max(a.zeros()).max(b.zeros()), a.bits & b.bits),
            Op::Mul => LowBits::new(both.max(a.zeros() + b.zeros()), a.bits * b.bits),
            _ => LowBits::UNKNOWN,
        }
    }
}

type Node = u32;

#[derive(Default)]
struct Graph {
    /// `None` until a value has reached the node.
    known: Vec<Option<LowBits>>,
    /// A node with no operation is whatever flows into it.
    operations: Vec<Option<(Arithmetic, Node, Node)>>,
    flows: Vec<(Node, Node)>,
}

/// An index into [`OPERATIONS`], which takes less room than an [`Op`].
type Arithmetic = u8;
const OPERATIONS: [Op; 6] = [Op::Add, Op::Sub, Op::Or, Op::Xor, Op::And, Op::Mul];

/// What a function's values flow to and from outside it.
#[derive(Clone, Copy)]
enum Port {
    Param(FuncId, usize),
    Result(FuncId, usize),
    StackPointer,
}

impl Graph {
    fn add_nodes(&mut self, count: usize) -> Node {
        let first = self.known.len();
        self.known.resize(first + count, None);
        self.operations.resize(first + count, None);
        first as Node
    }

    fn constant(&mut self, bits: LowBits) -> Node {
        let node = self.add_nodes(1);
        self.known[node as usize] = Some(bits);
        node
    }

    /// Returns the node of the function's first value. `port` gives the node of each, which may be made on demand.
    fn add(
        &mut self,
        id: FuncId,
        function: &Function,
        fields: &[Access],
        mut port: impl FnMut(&mut Graph, Port) -> Node,
    ) -> Node {
        let first = self.add_nodes(function.values.len());
        let node = |value: Value| first + value.index() as Node;
        let unknown = self.constant(LowBits::UNKNOWN);
        let factors = [1, 2, 4].map(|factor| self.constant(LowBits::exactly(factor)));
        for (value, inst) in function.values.iter().filter(|(_, inst)| inst.op.is_floating()) {
            self.known[node(value) as usize] = Some(match inst.op {
                Op::Const(bits) => LowBits::exactly(bits),
                Op::Context | Op::Frame => LowBits::exactly(0),
                _ => LowBits::UNKNOWN,
            });
        }
        for (index, &param) in function.blocks[Function::ENTRY].params.iter().enumerate() {
            let from = port(self, Port::Param(id, index));
            self.flows.push((from, node(param)));
        }
        for block in function.blocks.values() {
            for &inst in &block.insts {
                let (op, args, own) = (function.op(inst), function.args(inst), node(inst));
                let (op, a, b) = match (op, args) {
                    (Op::Shl, &[a, count]) if let Some(count) = function.as_constant(count) => {
                        (Op::Mul, node(a), factors[(count % u64::from(function.ty(a).bits())).min(2) as usize])
                    }
                    (Op::Select, &[_, a, b]) => (op, node(a), node(b)),
                    (Op::Low | Op::ExtendS | Op::ExtendU | Op::Extend8 | Op::Extend16 | Op::Opaque | Op::Pair, _) => {
                        (op, node(args[0]), node(args[0]))
                    }
                    (_, &[a, b]) if OPERATIONS.contains(&op) => (op, node(a), node(b)),
                    (Op::Load(access), _) if fields.contains(&access) => (op, port(self, Port::StackPointer), own),
                    (Op::Result(index), &[call]) if let Op::Call(callee) = function.op(call) => {
                        (op, port(self, Port::Result(callee, index as usize)), own)
                    }
                    _ => (Op::Opaque, unknown, own),
                };
                self.operations[own as usize] = OPERATIONS.iter().position(|&it| it == op).map(|it| (it as u8, a, b));
                self.flows.extend([(a, own), (b, own)].into_iter().filter(|&(from, _)| from != own));
                let outward = |index| match function.op(inst) {
                    Op::Call(callee) => Some(Port::Param(callee, index)),
                    Op::Store(access) if index == 1 && fields.contains(&access) => Some(Port::StackPointer),
                    _ => None,
                };
                for (to, &arg) in args.iter().enumerate().filter_map(|(index, arg)| Some((outward(index)?, arg))) {
                    let to = port(self, to);
                    self.flows.push((node(arg), to));
                }
            }
            for edge in &block.term.edges {
                let passings = edge.args.iter().zip(&function.blocks[edge.to].params);
                self.flows.extend(passings.map(|(&arg, &param)| (node(arg), node(param))));
            }
            for (index, &result) in block.term.args.iter().enumerate().filter(|_| block.term.exit == Exit::Return) {
                let to = port(self, Port::Result(id, index));
                self.flows.push((node(result), to));
            }
        }
        first
    }

    fn solve(&mut self) {
        self.flows.sort_unstable();
        let mut pending =
            Vec::from_iter((0..self.known.len() as Node).filter(|&node| self.known[node as usize].is_some()));
        while let Some(from) = pending.pop() {
            let start = self.flows.partition_point(|flow| flow.0 < from);
            for &(_, to) in self.flows[start..].iter().take_while(|flow| flow.0 == from) {
                let known = |node: Node| self.known[node as usize];
                let arriving = match self.operations[to as usize] {
                    Some((op, a, b)) => {
                        known(a).zip(known(b)).map(|(a, b)| LowBits::of_op(OPERATIONS[usize::from(op)], a, b))
                    }
                    None => known(from),
                };
                let joined = arriving.map(|new| known(to).map_or(new, |old| old.or(new)));
                if joined.is_some() && joined != known(to) {
                    self.known[to as usize] = joined;
                    pending.push(to);
                }
            }
        }
    }

    fn of(&self, node: Node) -> LowBits {
        self.known[node as usize].unwrap_or(LowBits::UNKNOWN)
    }
}

/// What is known of the values that pass between functions. Nothing is known of one that is missing.
#[derive(Default)]
pub struct Boundaries {
    params: SecondaryMap<FuncId, Vec<LowBits>>,
    results: SecondaryMap<FuncId, Vec<LowBits>>,
    stack_pointer: Option<LowBits>,
    /// The guest's stack pointer and its copy for traps, if only this program can write them.
    fields: Vec<Access>,
}

impl Boundaries {
    /// A function for which `gains_calls` holds may be given any arguments later.
    pub fn of(program: &Program, calls: &CallGraph, gains_calls: impl Fn(FuncId) -> bool) -> Boundaries {
        let stack = program.runtime.guest_stack.and_then(|stack| Some([stack.private?.field, stack.at_entry]));
        let fields = Vec::from_iter(stack.into_iter().flatten().map(|field| field.access()));
        let mut graph = Graph::default();
        let (stack_pointer, mut ports) = (graph.add_nodes(1), SecondaryMap::<FuncId, [Node; 3]>::new());
        for (id, declaration) in &program.declarations {
            let (params, results) = (declaration.signature.params.len(), declaration.signature.results.len());
            let (first, middle) = (graph.add_nodes(params), graph.add_nodes(results));
            ports[id] = [first, middle, middle + results as Node];
            // A C function may return a trap's code, or be replaced by the linker.
            let is_private = is_called_only_directly(program, calls, id) && !gains_calls(id);
            let is_plain = declaration.signature.convention != planish_ir::Convention::C
                && program.bodies[id].as_ref().is_some_and(|body| body.tail_calls().next().is_none());
            let open = (first..middle).filter(|_| !is_private).chain((middle..ports[id][2]).filter(|_| !is_plain));
            open.for_each(|node| graph.known[node as usize] = Some(LowBits::UNKNOWN));
        }
        for (id, body) in program.functions() {
            graph.add(id, body, &fields, |_, port| match port {
                Port::Param(id, index) => ports[id][0] + index as Node,
                Port::Result(id, index) => ports[id][1] + index as Node,
                Port::StackPointer => stack_pointer,
            });
        }
        graph.solve();
        let part = |at: usize| {
            ports.iter().map(|(id, it)| (id, (it[at]..it[at + 1]).map(|node| graph.of(node)).collect())).collect()
        };
        Boundaries { params: part(0), results: part(1), stack_pointer: graph.known[stack_pointer as usize], fields }
    }
}

/// What is known of each value of a function.
pub struct Analysis {
    graph: Graph,
    first: Node,
}

impl Analysis {
    pub fn new(function: &Function, id: FuncId, boundaries: &Boundaries) -> Analysis {
        let mut graph = Graph::default();
        let first = graph.add(id, function, &boundaries.fields, |graph, port| {
            graph.constant(
                match port {
                    Port::Param(id, index) => boundaries.params[id].get(index).copied(),
                    Port::Result(id, index) => boundaries.results[id].get(index).copied(),
                    Port::StackPointer => boundaries.stack_pointer,
                }
                .unwrap_or(LowBits::UNKNOWN),
            )
        });
        graph.solve();
        Analysis { graph, first }
    }

    pub fn of(&self, value: Value) -> LowBits {
        self.graph.of(self.first + value.index() as Node)
    }
}

/// Raises the alignment of accesses to what is known, and folds the tests of low bits whose outcome is sure.
pub fn note_known_alignment(function: &mut Function, id: FuncId, boundaries: &Boundaries) {
    let analysis = Analysis::new(function, id, boundaries);
    for block in function.blocks.keys() {
        for inst in function.blocks[block].insts.clone() {
            if let Some(access) = doubtful(function, inst) {
                let address = LowBits::of_op(
                    Op::Add,
                    analysis.of(function.args(inst)[0]),
                    LowBits::exactly(access.offset as u64),
                );
                set_alignment(function, inst, 1 << address.zeros());
            }
        }
        let term = &function.blocks[block].term;
        if term.exit == Exit::Branch && term.edges[0].weight.is_cold() {
            let masked = |value: Value| match (function.op(value), function.args(value)) {
                (Op::And, &[bits, mask]) if function.ty(mask) == Type::I32 => {
                    Some((bits, function.as_constant(mask)? as u32))
                }
                _ => None,
            };
            let tested = match (function.op(term.args[0]), function.args(term.args[0])) {
                (Op::Ne, &[value, zero]) if function.as_constant(zero) == Some(0) => masked(value),
                (Op::Ne, &[value, rounded]) => masked(rounded).filter(|it| it.0 == value).map(|it| (value, !it.1)),
                _ => masked(term.args[0]),
            };
            if let Some((value, mask)) = tested
                && let Some(is_zero) = match LowBits::of_op(Op::And, analysis.of(value), LowBits::exactly(mask.into()))
                {
                    LowBits { count, bits } if mask >> count == 0 => Some(bits == 0),
                    _ => remainder(function, value, mask).map(|bits| bits == 0),
                }
            {
                let onward = term.edges[usize::from(is_zero)].clone();
                function.blocks[block].term = planish_ir::Terminator::jump(onward);
            }
        }
    }
}

/// `value & mask`, if the value is a constant plus multiples that the mask clears. A loop's guard may test that, and then
/// always fail.
fn remainder(function: &Function, value: Value, mask: u32) -> Option<u32> {
    let sum = Affine::expand(function, &[(value, 1)], |_| false, |_| true)?;
    let is_low = mask.wrapping_add(1).is_power_of_two();
    (is_low && sum.terms.iter().all(|&(_, factor)| factor & mask == 0)).then_some(sum.constant & mask)
}
