//! Finds the nodes in a scope that say something of a symbol.

use planish_check::proof::axiom;
use planish_check::{Definition, Form, Integer, Relation, STACK_SYMBOL, Symbol, Term};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::is_low;
use crate::graph::{Graph, Join, Knowledge, Scope};

type Forms<W> = SmallVec<[Form<W>; 1]>;

/// How far up each edge of a join conditions are looked for that all of them share, and into how many edges.
const MAX_SHARED_NODES: usize = 12;
const MAX_SHARING_EDGES: usize = 8;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Mention {
    node: Scope,
    /// The symbol's latest mention by an ancestor of the node.
    outer: u32,
}

pub struct Index<W> {
    /// By node, the first that it does not dominate, and the latest join among it and its ancestors.
    ends: Vec<Scope>,
    joins: Vec<Scope>,
    /// By [`key`], where mentions start. They are in the order of their nodes.
    starts: Vec<u32>,
    mentions: Vec<Mention>,
    /// By join, the older forms that each of its edges has compared, as a bounds check and its slow path do.
    pub shared: FxHashMap<u32, Forms<W>>,
}

/// A symbol's mentions are indexed apart: in whole forms, in low ones, in sums that are extended, and in those of
/// them whose extensions are compared on some path.
const KEYS: u32 = 4;
const EXTENDED: u32 = 2;
const COMPARED: u32 = 3;

fn key(symbol: Symbol, is_low: bool) -> u32 {
    KEYS * symbol + u32::from(is_low)
}

impl<W: Integer> Index<W> {
    pub fn new(graph: &Graph<W>) -> Self {
        let count = graph.nodes.len();
        let (mut ends, mut joins) = (Vec::from_iter(1..=count as Scope), vec![NONE; count]);
        for (node, data) in graph.nodes.iter().enumerate().skip(1).rev() {
            ends[data.parent as usize] = ends[data.parent as usize].max(ends[node]);
        }
        let mut index = Index {
            ends,
            joins: Vec::new(),
            starts: vec![0; KEYS as usize * graph.symbols.len() + 2],
            mentions: Vec::new(),
            shared: FxHashMap::default(),
        };
        let mut pairs: Vec<(Symbol, Scope)> = Vec::with_capacity(2 * count);
        for (node, data) in (0..).zip(&graph.nodes) {
            let first = pairs.len();
            let mut mention = |form: &Form<W>| {
                for term in form.terms() {
                    let pair = (key(term.symbol, is_low(form)), node);
                    let is_address = graph.symbols[term.symbol as usize].definition == Definition::Base
                        && term.symbol != STACK_SYMBOL;
                    if !is_address && !pairs[first..].contains(&pair) {
                        pairs.push(pair);
                    }
                }
            };
            joins[node as usize] = joins[data.parent as usize];
            match data.knowledge {
                Knowledge::Start => {}
                Knowledge::Condition(condition, _) => {
                    [condition.left, condition.right].into_iter().for_each(|it| mention(&graph.form(it)))
                }
                Knowledge::Axiom(symbol) if let Some(sum) = graph.extended(symbol) => {
                    for kind in EXTENDED..=if graph.symbols[symbol as usize].is_compared { COMPARED } else { EXTENDED }
                    {
                        pairs.extend(sum.terms().iter().map(|term| (KEYS * term.symbol + kind, node)));
                    }
                }
                Knowledge::Axiom(symbol) => {
                    axiom(graph.symbols[symbol as usize].definition)
                        .into_iter()
                        .for_each(|it| mention(&graph.form(it.operand).times(it.scale)));
                }
                Knowledge::Join(join) => {
                    joins[node as usize] = node;
                    let shared = index.find_shared(graph, &graph.joins[join as usize]);
                    shared.iter().for_each(mention);
                    index.shared.extend((!shared.is_empty()).then_some((join, shared)));
                }
            }
        }
        index.joins = joins;
        pairs.iter().for_each(|&(symbol, _)| index.starts[symbol as usize + 2] += 1);
        (2..index.starts.len()).for_each(|symbol| index.starts[symbol] += index.starts[symbol - 1]);
        index.mentions.resize(pairs.len(), Mention::default());
        let firsts = index.starts.clone();
        for (symbol, node) in pairs {
            let next = index.starts[symbol as usize + 1];
            let outer = index.enclosing(if next > firsts[symbol as usize + 1] { next - 1 } else { NONE }, node);
            index.mentions[next as usize] = Mention { node, outer };
            index.starts[symbol as usize + 1] += 1;
        }
        index
    }

    /// The first of a mention and its outer ones that is in the scope.
    fn enclosing(&self, mut mention: u32, scope: Scope) -> u32 {
        while let Some(Mention { outer, .. }) =
            self.mentions.get(mention as usize).filter(|it| self.ends[it.node as usize] <= scope)
        {
            mention = *outer;
        }
        mention
    }

    /// The latest first.
    pub fn mentions(&self, symbol: Symbol, is_low: bool, scope: Scope) -> impl Iterator<Item = Scope> {
        self.in_scope(key(symbol, is_low), scope)
    }

    pub fn extensions(&self, symbol: Symbol, scope: Scope) -> impl Iterator<Item = Scope> {
        self.in_scope(KEYS * symbol + EXTENDED, scope)
    }

    pub fn compared_extensions(&self, symbol: Symbol, scope: Scope) -> impl Iterator<Item = Scope> {
        self.in_scope(KEYS * symbol + COMPARED, scope)
    }

    fn in_scope(&self, symbol: u32, scope: Scope) -> impl Iterator<Item = Scope> {
        let (start, end) = (self.starts[symbol as usize], self.starts[symbol as usize + 1]);
        let earlier =
            self.mentions[start as usize..end as usize].partition_point(|mention| mention.node <= scope) as u32;
        let latest =
            self.mentions.get(self.enclosing(if earlier > 0 { start + earlier - 1 } else { NONE }, scope) as usize);
        std::iter::successors(latest, |mention| self.mentions.get(mention.outer as usize)).map(|mention| mention.node)
    }

    /// In any scope, the earliest first.
    pub fn all_mentions(&self, symbol: Symbol, is_low: bool) -> impl Iterator<Item = Scope> {
        let key = key(symbol, is_low) as usize;
        self.mentions[self.starts[key] as usize..self.starts[key + 1] as usize].iter().map(|mention| mention.node)
    }

    /// The latest part of the scope that defines or mentions one of the form's symbols.
    pub fn latest_about(&self, graph: &Graph<W>, form: &Form<W>, scope: Scope) -> Scope {
        let about = |symbol: Symbol| {
            let latest = |is_low| self.mentions(symbol, is_low, scope).next();
            let own = latest(false).max(if W::BITS > 32 { latest(true) } else { None });
            let of_operand = graph.extended(symbol).map(|sum| self.latest_about(graph, &sum, scope));
            own.max(of_operand).unwrap_or(0).max(graph.symbols[symbol as usize].scope)
        };
        form.terms().iter().map(|term| about(term.symbol)).max().unwrap_or(0)
    }

    /// The joins in the scope, the latest first, with their nodes.
    pub fn joins(&self, graph: &Graph<W>, scope: Scope) -> impl Iterator<Item = (u32, Scope)> {
        let latest = |scope: Scope| Some(self.joins[scope as usize]).filter(|&node| node != NONE);
        let nodes = std::iter::successors(latest(scope), move |&node| latest(graph.nodes[node as usize].parent));
        nodes.filter_map(|node| {
            if let Knowledge::Join(join) = graph.nodes[node as usize].knowledge { Some((join, node)) } else { None }
        })
    }

    fn find_shared(&self, graph: &Graph<W>, join: &Join<W>) -> Forms<W> {
        let arrivals = join.arrivals.iter().map(|&arrival| &graph.arrivals[arrival as usize]);
        if join.arrivals.len() > MAX_SHARING_EDGES {
            return SmallVec::new();
        }
        // The likeness of each form that all edges so far have compared, and the forms with it that are older than the join.
        let mut shared: SmallVec<[(Form<W>, Forms<W>); 2]> = SmallVec::new();
        for (position, arrival) in arrivals.filter(|it| !it.is_dead && !it.is_retreating).enumerate() {
            let above =
                std::iter::successors(Some(arrival.point.scope), |&node| Some(graph.nodes[node as usize].parent));
            let mut is_seen = SmallVec::<[bool; 8]>::from_elem(false, shared.len());
            let mut note = |form: Form<W>| {
                let form = by_length(graph, form.without_constant());
                let (likeness, is_old) = (likeness(graph, &form), |it: &Form<W>| {
                    it.terms().last().is_some_and(|term| term.symbol < join.old_symbols)
                });
                let index = match shared.iter().position(|it| it.0 == likeness) {
                    Some(index) => index,
                    None if position == 0 && is_old(&likeness) => {
                        shared.push((likeness, SmallVec::new()));
                        is_seen.push(true);
                        shared.len() - 1
                    }
                    None => return,
                };
                is_seen[index] = true;
                if is_old(&form) && !shared[index].1.contains(&form) {
                    shared[index].1.push(form);
                }
            };
            let is_telling = |&node: &Scope| !matches!(graph.nodes[node as usize].knowledge, Knowledge::Axiom(_));
            for node in above
                .take_while(|&node| node > join.declared.scope)
                .take(4 * MAX_SHARED_NODES)
                .filter(is_telling)
                .take(MAX_SHARED_NODES)
            {
                match graph.nodes[node as usize].knowledge {
                    Knowledge::Condition(condition, _) => {
                        let (left, right) = (graph.form(condition.left), graph.form(condition.right));
                        if !left.terms().is_empty() && !right.terms().is_empty() {
                            right.minus(&left).into_iter().for_each(&mut note);
                        }
                        // Each of the two ways from a test for equality is the same as before it, when they meet again.
                        if condition.relation != Relation::Equal
                            || graph.nodes[node as usize].parent > join.declared.scope
                        {
                            [left, right]
                                .into_iter()
                                .filter(|side| by_length(graph, *side) == *side)
                                .for_each(&mut note);
                        }
                    }
                    Knowledge::Join(inner) => {
                        self.shared.get(&inner).into_iter().flatten().copied().for_each(&mut note)
                    }
                    Knowledge::Start | Knowledge::Axiom(_) => {}
                }
            }
            let mut is_seen = is_seen.into_iter();
            shared.retain(|_| is_seen.next() == Some(true));
            if shared.is_empty() {
                break;
            }
        }
        shared.into_iter().flat_map(|(_, forms)| forms).collect()
    }
}

/// A form in which the length of an area takes the place of a size that was loaded, since each path may load its own.
fn by_length<W: Integer>(graph: &Graph<W>, form: Form<W>) -> Form<W> {
    let replace = |form: Form<W>, term: &Term<W>| match graph.symbols[term.symbol as usize].definition {
        Definition::Size { length, unit: 1, .. } if term.factor == W::ONE => form
            .minus(&Form::symbol(term.symbol))
            .and_then(|rest| rest.plus(&Form::symbol(length), W::ONE))
            .unwrap_or(form),
        _ => form,
    };
    form.terms().iter().fold(form, replace)
}

/// What a form has in common with those whose 32-bit addresses differ from its own by constants.
fn likeness<W: Integer>(graph: &Graph<W>, form: &Form<W>) -> Form<W> {
    if W::BITS == 32 || is_low(form) { *form } else { graph.low_half(form).without_constant() }
}
