//! The checker must refuse allocations that are wrong, and code that is not in SSA form.

use cranelift_entity::EntityRef;
use fastrand::Rng;
use planish_ir::{Block, Function};

use super::budgets;
use super::generate::generate;
use super::toy::{Toy, run};
use crate::Class::{self, Double, Int, Single};
use crate::regalloc::CheckError::{
    self, Redefined, Undefined, WrongLease, WrongMove, WrongRegister, WrongShape, WrongValue,
};
use crate::regalloc::{Allocation, BlockAllocation, Lease, Move, Place, Problem, RegisterFile, Source, Step};
use crate::regalloc::{apply::apply, check::check, leases::Leases, solve};
use crate::{Code, MachBlock, MachEdge, Reg, RegSet, Role};

const FIRST: Block = Function::ENTRY;

const fn r(number: u8) -> Reg {
    Reg::physical(number)
}

const MACHINE: RegisterFile = RegisterFile {
    banks: [RegSet::range(r(0), r(3)), RegSet::range(r(16), r(17))],
    cheap: RegSet::EMPTY,
    saved: RegSet::EMPTY,
    int_bytes: 4,
    has_cheap_moves: false,
    keeps_constants: false,
    widest_float: Double,
    for_size: false,
};

/// ```text
/// first:      a, b, wide = mix
///             call a in r0, which destroys r0, r1 and r16
///             sum = mix b (tied), a
///             jump second(sum)
/// second(p):  mix p, wide
/// ```
fn example() -> (Code<Toy>, [Reg; 5]) {
    let mut code = Code::default();
    let values @ [a, b, wide, sum, p] = [Int, Int, Double, Int, Int].map(|class| code.new_reg(class));
    let mix = |operands: &[(Reg, Role)], clobbers: &[Reg]| Toy::Mix {
        operands: operands.iter().map(|&(reg, role)| (reg, role, code.class(reg))).collect(),
        clobbers: clobbers.iter().copied().collect(),
    };
    let first = vec![
        mix(&[(a, Role::Def), (b, Role::Def), (wide, Role::Def)], &[]),
        mix(&[(a, Role::FixedUse(r(0)))], &[r(1), r(16)]),
        mix(&[(b, Role::TiedUse), (a, Role::Use), (sum, Role::TiedDef)], &[]),
    ];
    let second = vec![mix(&[(p, Role::Use), (wide, Role::Use)], &[])];
    let edges = vec![MachEdge { args: vec![sum], ..MachEdge::plain(Block::new(1)) }];
    code.blocks.push(MachBlock { insts: first.into_iter().map(Into::into).collect(), edges, ..MachBlock::default() });
    code.blocks.push(MachBlock {
        params: vec![p],
        insts: second.into_iter().map(Into::into).collect(),
        ..MachBlock::default()
    });
    (code, values)
}

fn at(number: u8) -> Place {
    Place::Reg(r(number))
}

fn moving(class: Class, from: Place, to: Place) -> Step {
    Step::Move(Move { class, from: Source::At(from), to })
}

/// The checker's verdict on a correct allocation of the example, after `change` is applied.
fn verdict(change: impl FnOnce(&mut Allocation)) -> Result<(), CheckError> {
    let (mut code, [_, _, wide, _, p]) = example();
    let steps = vec![
        Step::Inst,
        moving(Int, at(0), Place::Slot(0)),
        moving(Double, at(16), Place::Slot(8)),
        Step::Inst,
        moving(Int, Place::Slot(0), at(1)),
        moving(Double, Place::Slot(8), at(17)),
        Step::Inst,
    ];
    let edge_moves = vec![vec![Move { class: Int, from: Source::At(at(2)), to: at(3) }]];
    let first = BlockAllocation { claims: Vec::new(), steps, edge_moves };
    let claims = vec![(p, at(3)), (wide, at(17))];
    let second = BlockAllocation { claims, steps: vec![Step::Inst], edge_moves: Vec::new() };
    let blocks = [(FIRST, first), (Block::new(1), second)].into_iter().collect();
    let mut allocation = Allocation {
        operands: [0, 2, 16, 0, 2, 1, 2, 3, 17].map(r).into(),
        blocks,
        leases: Vec::new(),
        spill_bytes: 16,
    };
    change(&mut allocation);
    check(&Problem::new(&mut code, &MACHINE)?, &allocation)
}

fn with_step(index: usize, step: Step) -> Result<(), CheckError> {
    verdict(|it| it.blocks[FIRST].steps[index] = step)
}

#[test]
fn the_example_passes() {
    assert_eq!(verdict(|_| {}), Ok(()));
}

#[test]
fn wrong_operands_are_refused() {
    let (_, [a, _, _, sum, _]) = example();
    assert_eq!(verdict(|it| it.operands[5] = r(2)), Err(WrongValue { block: FIRST, value: a }), "another value");
    assert_eq!(verdict(|it| it.operands[6] = r(3)), Err(WrongRegister { block: FIRST, value: sum }), "a broken tie");
    for (index, reg, what) in [
        (3, r(1), "not the fixed register"),
        (0, r(17), "the other bank"),
        (0, r(4), "not the allocator's"),
        (0, a, "still virtual"),
        (1, r(0), "two results in one register"),
    ] {
        assert_eq!(verdict(|it| it.operands[index] = reg), Err(WrongRegister { block: FIRST, value: a }), "{what}");
    }
}

#[test]
fn lost_values_are_refused() {
    let (_, [a, _, wide, sum, _]) = example();
    let lost = |value| Err(WrongValue { block: FIRST, value });
    assert_eq!(verdict(|it| _ = it.blocks[FIRST].steps.remove(1)), lost(a), "a dropped spill");
    assert_eq!(verdict(|it| _ = it.blocks[FIRST].steps.remove(4)), lost(a), "a dropped reload");
    assert_eq!(verdict(|it| it.blocks[FIRST].edge_moves[0].clear()), lost(sum), "a dropped move on an edge");
    assert_eq!(with_step(4, moving(Int, Place::Slot(4), at(1))), lost(a), "the wrong slot");
    assert_eq!(with_step(4, moving(Int, at(0), at(1))), lost(a), "an argument that the call destroyed");
    assert_eq!(with_step(5, moving(Double, at(16), at(17))), lost(wide), "a register that the call destroyed");
    let onto_half = |it: &mut Allocation| it.blocks[FIRST].steps.insert(3, moving(Int, at(0), Place::Slot(12)));
    assert_eq!(verdict(onto_half), lost(wide), "half of a double overwritten");
}

#[test]
fn false_claims_are_refused() {
    let (second, (_, [a, b, _, _, p])) = (Block::new(1), example());
    assert_eq!(verdict(|it| it.blocks[second].claims.push((b, at(2)))), Err(WrongValue { block: FIRST, value: b }));
    assert_eq!(verdict(|it| _ = it.blocks[second].claims.remove(0)), Err(WrongValue { block: second, value: p }));
    assert_eq!(verdict(|it| it.blocks[FIRST].claims.push((a, at(0)))), Err(WrongShape(FIRST)));
}

#[test]
fn false_leases_are_refused() {
    let (second, (_, [a, b, wide, ..])) = (Block::new(1), example());
    let lease = |value, offset| Lease { value, offset, from: FIRST, last: 1 };
    let reloading = |it: &mut Allocation| it.blocks[second].steps.insert(0, moving(Double, Place::Slot(8), at(17)));
    let leased = |leases: &[Lease], change: &dyn Fn(&mut Allocation)| {
        verdict(|it| {
            it.leases = leases.to_vec();
            reloading(it);
            change(it)
        })
    };
    assert_eq!(leased(&[lease(wide, 8)], &|_| {}), Ok(()));
    assert_eq!(leased(&[], &|_| {}), Err(WrongValue { block: second, value: wide }));
    assert_eq!(leased(&[lease(wide, 8), lease(b, 0)], &|_| {}), Err(WrongValue { block: FIRST, value: b }));
    assert_eq!(leased(&[lease(wide, 8), lease(a, 12)], &|_| {}), Err(WrongLease(a)), "two on one word");
    let store = Move { class: Int, from: Source::At(at(1)), to: Place::Slot(12) };
    assert_eq!(leased(&[lease(wide, 8)], &|it| it.blocks[FIRST].edge_moves[0].push(store)), Err(WrongLease(wide)));
    let late_store = |it: &mut Allocation| it.blocks[second].steps.insert(1, Step::Move(store));
    assert_eq!(leased(&[lease(wide, 8)], &late_store), Ok(()));
    assert_eq!(leased(&[Lease { last: 2, ..lease(wide, 8) }], &late_store), Err(WrongLease(wide)));
}

#[test]
fn a_lease_is_refused_exactly_if_a_back_edge_leads_into_it() {
    let mut refused = 0;
    for seed in 0..200 {
        let (mut code, registers) = generate(seed);
        let value = code.new_reg(Int);
        let problem = Problem::new(&mut code, &registers).unwrap();
        let cfg = &problem.cfg;
        for (first, &from) in cfg.order.iter().enumerate() {
            for last in first + 1..=cfg.order.len() {
                let within = cfg.order.iter().take(last + 1).skip(first + 1);
                let is_entered = within.flat_map(|&to| cfg.preds(to)).any(|&pred| cfg.position(pred) as usize >= last);
                let leases = [Lease { value, offset: 0, from, last: last as u32 }];
                assert_eq!(Leases::new(&problem, &leases).is_err(), is_entered, "seed {seed}");
                refused += usize::from(is_entered);
            }
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn impossible_moves_are_refused() {
    let (_, [a, ..]) = example();
    for (index, step, what) in [
        (2, moving(Single, at(16), Place::Slot(8)), "a narrow spill of a double"),
        (5, moving(Single, Place::Slot(8), at(17)), "a narrow reload of a double"),
        (2, moving(Double, at(16), Place::Slot(12)), "a spill past the area"),
        (5, moving(Double, Place::Slot(12), at(17)), "a reload from past the area"),
        (1, moving(Int, at(0), Place::Slot(2)), "a slot that is not aligned"),
        (4, moving(Int, Place::Slot(0), Place::Slot(4)), "from memory to memory"),
        (4, moving(Int, Place::Slot(0), at(16)), "to the other bank"),
        (4, Step::Move(Move { class: Int, from: Source::Remat(a), to: at(1) }), "a value that cannot be made again"),
    ] {
        assert_eq!(with_step(index, step), Err(WrongMove(FIRST)), "{what}");
    }
}

#[test]
fn wrong_shapes_are_refused() {
    let second = Block::new(1);
    assert_eq!(verdict(|it| _ = it.blocks[FIRST].steps.pop()), Err(WrongShape(FIRST)));
    assert_eq!(verdict(|it| it.blocks[FIRST].steps.push(Step::Inst)), Err(WrongShape(FIRST)));
    assert_eq!(verdict(|it| it.blocks[FIRST].edge_moves.clear()), Err(WrongShape(FIRST)));
    assert_eq!(verdict(|it| it.blocks[second].steps.push(moving(Int, at(3), at(0)))), Err(WrongShape(second)));
}

#[test]
fn code_that_is_not_in_ssa_form_is_refused() {
    let (code, [a, ..]) = example();
    let (mut early, mut twice) = (code.clone(), code);
    early.blocks[FIRST].insts.swap(0, 1);
    assert_eq!(Problem::new(&mut early, &MACHINE).err(), Some(Undefined(a)));
    twice.blocks[Block::new(1)].params[0] = a;
    assert_eq!(Problem::new(&mut twice, &MACHINE).err(), Some(Redefined(a)));
}

fn corrupt(rng: &mut Rng, problem: &Problem, allocation: &mut Allocation) -> Option<()> {
    let regs: Vec<Reg> = (problem.registers.banks[0] | problem.registers.banks[1]).iter().collect();
    let reg = rng.choice(regs)?;
    let place = if rng.bool() { Place::Reg(reg) } else { Place::Slot(4 * rng.u32(..=allocation.spill_bytes / 4)) };
    if !allocation.leases.is_empty() && rng.bool() {
        let lease = rng.choice(&mut allocation.leases)?;
        match rng.u32(..3) {
            0 => lease.last = rng.u32(..=lease.last),
            1 => lease.from = *rng.choice(&problem.cfg.order)?,
            _ => lease.offset = 4 * rng.u32(..=allocation.spill_bytes / 4),
        }
    }
    let BlockAllocation { claims, steps, edge_moves } = &mut allocation.blocks[*rng.choice(&problem.cfg.order)?];
    let in_steps = steps.iter_mut().filter_map(|step| if let Step::Move(step) = step { Some(step) } else { None });
    let step = rng.choice(in_steps.chain(edge_moves.iter_mut().flatten()).collect::<Vec<_>>());
    match rng.u32(..8) {
        0 => *rng.choice(&mut allocation.operands)? = reg,
        1 => rng.choice(claims)?.1 = place,
        2 => step?.to = place,
        3 => step?.from = Source::At(place),
        4 => step?.class = rng.choice([Int, Single, problem.registers.widest_float])?,
        5 => rng.choice(edge_moves)?.reverse(),
        6 => _ = rng.choice(edge_moves)?.pop()?,
        _ => {
            let at = rng.choice(1..steps.len())?;
            steps.swap(at - 1, at);
        }
    }
    Some(())
}

/// Some corruptions are harmless, so execution is the oracle.
#[test]
fn a_corrupted_allocation_is_refused_or_still_right() {
    let (rng, mut refused, mut passed) = (&mut Rng::with_seed(1), 0, 0);
    for seed in 0..1000 {
        let (mut original, registers) = generate(seed);
        let problem = Problem::new(&mut original, &registers).unwrap();
        let budget = budgets(&problem, seed)[seed as usize % 2];
        let (allocation, expected) = (solve(&problem, budget), run(&original, &registers, 0, seed));
        for _ in 0..20 {
            let mut allocation = allocation.clone();
            if corrupt(rng, &problem, &mut allocation).is_none() {
                continue;
            }
            if check(&problem, &allocation).is_err() {
                refused += 1;
                continue;
            }
            passed += 1;
            let mut code = original.clone();
            apply(&mut code, &problem, &allocation);
            assert_eq!(run(&code, &registers, allocation.spill_bytes, seed), expected, "seed {seed}");
        }
    }
    assert!(refused > 5000 && passed > 1000, "{refused} refused, {passed} passed");
}
