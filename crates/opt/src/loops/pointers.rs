//! Strength-reduces addresses: accesses whose addresses differ by small constants share a native pointer, which is
//! incremented in each iteration.

use planish_ir::{Block, Builder, Function, Op, Space, Type, Value};
use planish_target::Tuning;

use super::affine::{Affine, Terms};
use super::counter::latches;
use super::nest::{InnerLoop, Nest};

struct Group {
    terms: Terms,
    /// Each access, with the constant part of its address.
    accesses: Vec<(Value, i64)>,
}

/// Returns whether there is any loop to work on. Pointers must have 32 bits, so that they wrap as guest addresses do.
pub fn step_pointers(function: &mut Function, tuning: &Tuning) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    for inner in nest.inner.iter().filter(|inner| !inner.has_calls) {
        let [latch] = latches(&nest.cfg, inner.header).collect::<Vec<_>>()[..] else { continue };
        let groups = groups(function, &nest, inner, tuning.pointer_reach);
        if groups.len() <= tuning.spare_registers as usize {
            groups.into_iter().for_each(|group| add_pointer(function, inner, latch, group, tuning.pointer_reach));
        }
    }
    true
}

fn groups(function: &Function, nest: &Nest, inner: &InnerLoop, reach: i64) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut checked: Vec<Terms> = Vec::new();
    for &inst in inner.blocks.iter().flat_map(|&block| &function.blocks[block].insts) {
        let address = || Affine::of(function, nest, inner, function.args(inst)[0]);
        match function.op(inst) {
            Op::Bounds { .. } => checked.extend(address().map(|address| address.terms)),
            Op::Load(access) | Op::Store(access) if access.space != Space::Field => {
                let Some(Affine { terms, constant }) = address().filter(|address| address.stride(inner) != 0) else {
                    continue;
                };
                let offset = i64::from(constant.wrapping_add(access.offset as u32) as i32);
                let is_near = |group: &&mut Group| group.terms == terms && (group.accesses[0].1 - offset).abs() < reach;
                match groups.iter_mut().find(is_near) {
                    Some(group) => group.accesses.push((inst, offset)),
                    None => groups.push(Group { terms, accesses: vec![(inst, offset)] }),
                }
            }
            _ => {}
        }
    }
    // A guest address that a check needs is computed anyway, so it serves as an index and gets no pointer.
    let guest_part =
        |terms: &Terms| terms.iter().copied().filter(|&(term, _)| function.op(term) != Op::Context).collect();
    groups.retain(|group| !checked.contains(&guest_part(&group.terms)));
    groups
}

/// Adds a counter to the loop, and returns it and its next value.
pub fn add_counter(
    function: &mut Function,
    inner: &InnerLoop,
    latch: Block,
    start: Value,
    step: i64,
) -> (Value, Value) {
    let counter = function.add_param(inner.header, Type::I32);
    let next = Builder::new(function, latch).binary_with(Op::Add, counter, step as u64);
    function.blocks[inner.preheader].term.edges[0].args.push(start);
    let back_edges = function.blocks[latch].term.edges.iter_mut().filter(|edge| edge.to == inner.header);
    back_edges.for_each(|edge| edge.args.push(next));
    (counter, next)
}

fn add_pointer(function: &mut Function, inner: &InnerLoop, latch: Block, group: Group, reach: i64) {
    let lowest = group.accesses.iter().map(|&(_, offset)| offset).min().expect("a group has an access");
    let address = Affine { terms: group.terms, constant: lowest as u32 };
    let pointer = match address.terms[..] {
        [(counter, 1)] if (0..reach).contains(&lowest) => return point_at(function, &group.accesses, counter, 0),
        _ => {
            let start = address.at_start(&mut Builder::new(function, inner.preheader), inner);
            add_counter(function, inner, latch, start, address.stride(inner).into()).0
        }
    };
    point_at(function, &group.accesses, pointer, lowest);
}

fn point_at(function: &mut Function, accesses: &[(Value, i64)], pointer: Value, origin: i64) {
    for &(inst, offset) in accesses {
        let inst = &mut function.values[inst];
        if let Op::Load(access) | Op::Store(access) = &mut inst.op {
            (inst.args[0], access.offset) = (pointer, (offset - origin) as i32);
        }
    }
}
