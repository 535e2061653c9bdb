//! The terms of one thread, each stored once.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

/// A value of 1 to 128 bits. Its operands were created before it, so they sort before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32, PhantomData<*const ()>);

/// Each has the meaning that SMT-LIB gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Constant(u128),
    Variable(Rc<str>),
    /// An unknown function of the one argument.
    Lookup(Rc<str>),
    /// A factor for each argument, and a constant.
    Sum(Vec<u128>, u128),
    Mul,
    Div,
    Not,
    And,
    Or,
    Xor,
    Shl,
    ShrU,
    ShrS,
    Equal,
    Below,
    Less,
    Choose,
    /// From this bit up.
    Slice(u32),
    /// The lowest part first.
    Join,
    SignExtend,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub kind: Kind,
    pub width: u32,
    pub args: Vec<Term>,
}

#[derive(Default)]
struct Arena {
    nodes: Vec<Rc<Node>>,
    known: FxHashMap<Rc<Node>, Term>,
}

thread_local! {
    static ARENA: RefCell<Arena> = RefCell::default();
}

/// Frees the terms that `work` makes. No term may pass into it or out of it.
pub fn with_fresh_terms<T>(work: impl FnOnce() -> T) -> T {
    let outer = ARENA.take();
    let result = work();
    ARENA.set(outer);
    result
}

pub(crate) fn ones(width: u32) -> u128 {
    u128::MAX.checked_shr(128 - width).unwrap_or(0)
}

pub(crate) fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

impl Node {
    /// The node's value, given those of its arguments, unless it is an unknown.
    pub fn compute(&self, values: &[u128]) -> Option<u128> {
        let signed = |at: usize| signed(values[at], self.args[at].width());
        let count = || values[1].min(128) as u32;
        let bits = match &self.kind {
            Kind::Variable(_) | Kind::Lookup(_) => return None,
            Kind::Constant(bits) => *bits,
            Kind::Sum(factors, constant) => (factors.iter().zip(values))
                .fold(*constant, |sum, (factor, &value)| sum.wrapping_add(factor.wrapping_mul(value))),
            Kind::Mul => values[0].wrapping_mul(values[1]),
            Kind::Div => values[0].checked_div(values[1]).unwrap_or(u128::MAX),
            Kind::Not => !values[0],
            Kind::And => values[0] & values[1],
            Kind::Or => values[0] | values[1],
            Kind::Xor => values[0] ^ values[1],
            Kind::Shl => values[0].unbounded_shl(count()),
            Kind::ShrU => values[0].unbounded_shr(count()),
            Kind::ShrS => signed(0).unbounded_shr(count()) as u128,
            Kind::Equal => (values[0] == values[1]).into(),
            Kind::Below => (values[0] < values[1]).into(),
            Kind::Less => (signed(0) < signed(1)).into(),
            Kind::Choose => values[if values[0] == 1 { 1 } else { 2 }],
            Kind::Slice(from) => values[0] >> from,
            Kind::Join => self.args.iter().zip(values).rfold(0, |high, (part, low)| high << part.width() | low),
            Kind::SignExtend => signed(0) as u128,
        };
        Some(bits & ones(self.width))
    }
}

impl Term {
    /// The node as it is, or its value if its arguments are constants.
    pub(crate) fn make(kind: Kind, width: u32, args: &[Term]) -> Term {
        assert!((1..=128).contains(&width), "a term cannot have {width} bits");
        let mut node = Node { kind, width, args: args.to_vec() };
        let values: Option<Vec<u128>> = args.iter().map(|arg| arg.as_constant()).collect();
        if let Some(bits) = values.and_then(|values| node.compute(&values)) {
            node = Node { kind: Kind::Constant(bits), width, args: Vec::new() };
        }
        ARENA.with_borrow_mut(|arena| {
            if let Some(&term) = arena.known.get(&node) {
                return term;
            }
            let (term, node) = (Term(arena.nodes.len() as u32, PhantomData), Rc::new(node));
            arena.nodes.push(node.clone());
            arena.known.insert(node, term);
            term
        })
    }

    pub(crate) fn node(self) -> Rc<Node> {
        ARENA.with_borrow(|arena| arena.nodes[self.0 as usize].clone())
    }

    pub(crate) fn index(self) -> u32 {
        self.0
    }

    /// How many terms this thread holds.
    pub fn count() -> usize {
        ARENA.with_borrow(|arena| arena.nodes.len())
    }

    /// The low `width` bits of `bits`.
    pub fn constant(width: u32, bits: impl Into<u128>) -> Term {
        Term::make(Kind::Constant(bits.into()), width, &[])
    }

    pub fn truth(holds: bool) -> Term {
        Term::constant(1, holds)
    }

    /// The same name and width give the same term.
    pub fn variable(width: u32, name: &str) -> Term {
        Term::make(Kind::Variable(name.into()), width, &[])
    }

    /// What the unknown function of this name gives for `key`. A name is always used at the same widths.
    pub fn lookup(width: u32, name: &str, key: Term) -> Term {
        Term::make(Kind::Lookup(name.into()), width, &[key])
    }

    pub fn width(self) -> u32 {
        self.node().width
    }

    /// A constant of the same width.
    pub fn like(self, bits: impl Into<u128>) -> Term {
        Term::constant(self.width(), bits)
    }

    pub fn as_constant(self) -> Option<u128> {
        if let Kind::Constant(bits) = self.node().kind { Some(bits) } else { None }
    }

    pub fn is_true(self) -> bool {
        self == Term::truth(true)
    }

    pub fn is_false(self) -> bool {
        self == Term::truth(false)
    }

    /// The condition and the arms, if this is a choice.
    pub fn as_choice(self) -> Option<[Term; 3]> {
        let node = self.node();
        (node.kind == Kind::Choose).then(|| [node.args[0], node.args[1], node.args[2]])
    }

    /// This term and all below it, each after its operands.
    pub(crate) fn cone(self) -> Vec<Term> {
        self.cone_within(|_| true)
    }

    /// The same, less the terms that are not `wanted` and what only they lead to.
    pub(crate) fn cone_within(self, wanted: impl Fn(Term) -> bool) -> Vec<Term> {
        let (mut seen, mut pending, mut all) = (FxHashSet::default(), vec![self], Vec::new());
        while let Some(term) = pending.pop() {
            if wanted(term) && seen.insert(term) {
                all.push(term);
                pending.extend(&term.node().args);
            }
        }
        all.sort_unstable();
        all
    }

    /// How many distinct terms it is made of.
    pub fn size(self) -> usize {
        self.cone().len()
    }

    pub fn depends_on(self, other: Term) -> bool {
        self.cone_within(|term| term >= other).first() == Some(&other)
    }

    /// All that this thread holds, each after its operands.
    pub(crate) fn every() -> impl Iterator<Item = Term> {
        (0..Term::count() as u32).map(|index| Term(index, PhantomData))
    }

    /// Whether it multiplies unknowns.
    pub fn has_product(self) -> bool {
        self.cone().into_iter().any(|term| term.node().kind == Kind::Mul)
    }

    /// A superset of the term's possible values, if it is made only of constants and choices and has at most `most`
    /// values.
    pub fn possible_values(self, most: usize) -> Option<Vec<u128>> {
        let mut known: FxHashMap<Term, Vec<u128>> = FxHashMap::default();
        for term in self.cone_within(|term| term.width() > 1) {
            let node = term.node();
            let of = |arg: &Term| if arg.width() == 1 { &[0, 1][..] } else { &known[arg] };
            let count = node.args.iter().try_fold(1usize, |count, arg| count.checked_mul(of(arg).len()));
            let value = |mut index: usize| {
                let pick = |arg| {
                    let value = of(arg)[index % of(arg).len()];
                    index /= of(arg).len();
                    value
                };
                node.compute(&node.args.iter().map(pick).collect::<Vec<_>>())
            };
            let mut values: Vec<u128> = match node.kind {
                Kind::Choose => [of(&node.args[1]), of(&node.args[2])].concat(),
                _ => (0..count.filter(|&count| count <= most)?).map(value).collect::<Option<_>>()?,
            };
            values.sort_unstable();
            values.dedup();
            known.insert(term, Some(values).filter(|values| values.len() <= most)?);
        }
        known.remove(&self)
    }

    #[track_caller]
    pub(crate) fn common_width(self, other: Term) -> u32 {
        assert_eq!(self.width(), other.width(), "the operands differ in width");
        self.width()
    }
}
