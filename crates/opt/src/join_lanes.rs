//! Combines four adjacent 16-bit loads or stores of the lowest lanes of a vector into one access.
//!
//! Only their own bounds checks and movable instructions may lie between the four. One test of the whole span chooses
//! between the combined access and the original four, so a group that runs off the end of memory, or whose addresses
//! wrap, behaves as before.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Block, Builder, Edge, Function, Lanes, Op, Space, Terminator, Type, Value, VectorOp, Weight};

use crate::alias::split_constant;
use crate::dead::remove_dead_code;
use crate::edit::{Replacements, use_counts};
use crate::merge_checks::least_size;

const LANES: usize = 4;
const SPAN: u8 = 8;

/// An access to one lane.
#[derive(Clone, Copy)]
struct Member {
    inst: Value,
    /// The vector whose lane is stored, or the last in the chain of insertions that the load feeds.
    vector: Value,
    lane: usize,
    access: Access,
    /// The pointer is `base + address`.
    base: Value,
    address: Value,
}

/// `large_memory` is as [`planish_ir::Memories::may_be_large`].
pub fn join_lanes(function: &mut Function, large_memory: bool) {
    let (loaded, cold) = (loaded_lanes(function), function.cold_blocks());
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        let (insts, term) =
            (std::mem::take(&mut function.blocks[block].insts), std::mem::take(&mut function.blocks[block].term));
        let mut builder = Builder::new(function, block);
        let mut rest = &insts[..];
        while let [first, ..] = *rest {
            let length = match group(builder.function, &loaded, rest) {
                Some((members, length)) => {
                    join(
                        &mut builder,
                        &members,
                        &rest[..length],
                        large_memory,
                        Weight::cold_if(cold[block]),
                        &mut replacements,
                    );
                    length
                }
                None => {
                    builder.function.blocks[builder.block].insts.push(first);
                    1
                }
            };
            rest = &rest[length..];
        }
        builder.end(term);
    }
    replacements.apply(function);
    remove_dead_code(function);
}

/// Maps each scalar whose only use is in a chain of insertions that fills the lowest lanes of a zero vector, to the
/// chain's last insertion and the scalar's lane.
fn loaded_lanes(function: &Function) -> SecondaryMap<Value, Option<(Value, usize)>> {
    let (uses, mut found) = (use_counts(function), SecondaryMap::new());
    for &last in function.blocks.values().flat_map(|block| &block.insts) {
        let (mut vector, mut scalars) = (last, Vec::new());
        while let (Op::Vector(VectorOp::Insert, Lanes::I16), &[rest, lane, scalar]) =
            (function.op(vector), function.args(vector))
            && scalars.len() < LANES
            && function.as_constant(lane) == Some((LANES - 1 - scalars.len()) as u64)
            && uses[scalar] == 1
            && (vector == last || uses[vector] == 1)
        {
            scalars.insert(0, scalar);
            vector = rest;
        }
        if scalars.len() == LANES && function.as_vector_constant(vector) == Some(0) {
            scalars.into_iter().enumerate().for_each(|(lane, scalar)| found[scalar] = Some((last, lane)));
        }
    }
    found
}

fn as_member(function: &Function, loaded: &SecondaryMap<Value, Option<(Value, usize)>>, inst: Value) -> Option<Member> {
    let args = function.args(inst);
    let (access, (vector, lane)) = match function.op(inst) {
        Op::Load(access) => (access, loaded[inst]?),
        Op::Store(access) => match (function.op(args[1]), function.args(args[1])) {
            (Op::Vector(VectorOp::Extract, Lanes::I16), &[vector, lane]) => {
                (access, (vector, function.as_constant(lane)? as usize))
            }
            _ => return None,
        },
        _ => return None,
    };
    let (Op::Add, &[base, address]) = (function.op(args[0]), function.args(args[0])) else { return None };
    let suits = access.space == Space::Linear && access.bytes == 2 && access.offset >= 0 && lane < LANES;
    suits.then_some(Member { inst, vector, lane, access, base, address })
}

/// Whether an instruction may be hoisted above preceding accesses and checks.
fn is_movable(function: &Function, inst: Value) -> bool {
    match function.op(inst) {
        Op::DivS | Op::DivU | Op::RemS | Op::RemU => false,
        Op::Load(access) => {
            matches!(access.space, Space::Field | Space::Constant) && function.op(function.args(inst)[0]) == Op::Context
        }
        op => op.is_arithmetic(),
    }
}

/// The members, by lane, of the group that `insts` start with, and how many instructions it spans.
fn group(
    function: &Function,
    loaded: &SecondaryMap<Value, Option<(Value, usize)>>,
    insts: &[Value],
) -> Option<([Member; LANES], usize)> {
    let (mut members, mut checks) = ([None; LANES], Vec::new());
    let mut length = 0;
    while members.iter().any(Option::is_none) {
        let inst = *insts.get(length)?;
        match as_member(function, loaded, inst) {
            Some(member) if members[member.lane].is_none() => members[member.lane] = Some(member),
            None if matches!(function.op(inst), Op::Bounds { .. }) && checks.len() < LANES => checks.push(inst),
            None if length > 0 && is_movable(function, inst) => {}
            _ => return None,
        }
        length += 1;
    }
    let members = members.map(|member| member.expect("the loop has filled it"));
    let lowest = members[0];
    let is_next = |member: &Member| {
        let ((terms, constant), (lowest_terms, lowest_constant)) =
            (split(function, member.address), split(function, lowest.address));
        let step = constant.wrapping_sub(lowest_constant);
        (member.vector, member.base, terms) == (lowest.vector, lowest.base, lowest_terms)
            && function.ty(member.inst) == function.ty(lowest.inst)
            && step >= 0
            && step == 2 * member.lane as i64 + i64::from(lowest.access.offset) - i64::from(member.access.offset)
    };
    let is_own = |&check: &Value| {
        let &[address, extent, size] = function.args(check) else { return false };
        let is_within =
            |member: &Member| function.as_constant(extent).is_some_and(|end| end <= member.access.offset as u64 + 2);
        size == function.args(checks[0])[2]
            && members.iter().any(|member| member.address == address && is_within(member))
    };
    (members.iter().all(is_next) && checks.iter().all(is_own)).then_some((members, length))
}

/// A guest address as a variable and a constant, in the width in which their sum wraps.
fn split(function: &Function, address: Value) -> (Option<Value>, i64) {
    let sum = if function.op(address) == Op::ExtendU { function.args(address)[0] } else { address };
    let (variable, constant) = split_constant(function, sum);
    (variable, function.ty(sum).signed(constant))
}

/// `weight` is for the edges on the path through the combined access.
fn join(
    builder: &mut Builder,
    members: &[Member; LANES],
    insts: &[Value],
    large_memory: bool,
    weight: Weight,
    replacements: &mut Replacements,
) {
    let (lowest, function) = (members[0], &mut *builder.function);
    let loads = function.ty(lowest.inst) != Type::Void;
    // The insertions are rebuilt below, which leaves the original insertions dead.
    let inserts = |inst: Value| members.iter().any(|member| function.args(inst).contains(&member.inst));
    let (moved, exact): (Vec<Value>, Vec<Value>) =
        insts.iter().partition(|&&inst| is_movable(function, inst) && !inserts(inst));
    let check = exact.iter().copied().find(|&inst| matches!(function.op(inst), Op::Bounds { .. }));
    function.blocks[builder.block].insts.extend(moved);
    let [joined, apart, after]: [Block; 3] = [(); 3].map(|()| function.add_block(&[]));
    function.blocks[apart].insts = exact;

    let fits = span_fits(builder, lowest, check, large_memory);
    builder.end(Terminator::branch(fits, Edge::weighted(joined, &[], weight), Edge::cold(apart, &[])));
    let (access, pointer) =
        (Access { bytes: SPAN, signed: false, ..lowest.access }, builder.function.args(lowest.inst)[0]);
    let rejoin =
        |builder: &mut Builder, args: &[Value]| builder.end(Terminator::jump(Edge::weighted(after, args, weight)));
    builder.block = joined;
    if loads {
        let whole = builder.load(Type::V128, access, pointer);
        rejoin(builder, &[whole]);
        builder.block = apart;
        let zeros = builder.function.vector_constant(0);
        let gathered = members.iter().fold(zeros, |vector, member| {
            let lane = builder.constant(Type::I32, member.lane as u64);
            builder.vector(VectorOp::Insert, Lanes::I16, &[vector, lane, member.inst])
        });
        rejoin(builder, &[gathered]);
        replacements.insert(lowest.vector, builder.function.add_param(after, Type::V128));
    } else {
        builder.store(access, pointer, lowest.vector);
        rejoin(builder, &[]);
        builder.block = apart;
        rejoin(builder, &[]);
    }
    builder.block = after;
}

/// Whether the whole span lies in memory, and no address in it wraps.
fn span_fits(builder: &mut Builder, lowest: Member, check: Option<Value>, large_memory: bool) -> Value {
    let extent = lowest.access.offset as u64 + u64::from(SPAN);
    let reach = if builder.function.op(lowest.address) == Op::ExtendU { 1 << 32 } else { u64::MAX };
    let (mut size, mut least) = (builder.constant(Type::I64, reach), reach);
    if let Some(check) = check {
        let own = builder.function.args(check)[2];
        least = least.min(least_size(builder.function, check));
        size = if large_memory {
            let is_less = builder.binary(Op::LeU, own, size);
            builder.select(is_less, own, size)
        } else {
            own
        };
    }
    let limit = builder.binary_with(Op::Sub, size, extent);
    let fits = builder.binary(Op::LeU, lowest.address, limit);
    if least >= extent {
        return fits;
    }
    let has_room = builder.binary(Op::LeU, limit, size);
    builder.binary(Op::And, fits, has_room)
}
