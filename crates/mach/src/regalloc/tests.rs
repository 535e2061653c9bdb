//! Random functions for a toy target must compute the same results once their registers are allocated.

mod corrupt;
mod generate;
mod toy;

use super::{Budget, Problem, allocate, apply::apply, check::check, solve};
use crate::{Class, Code, MachBlock, MachEdge, Role};
use generate::generate;
use toy::{Toy, run};

/// The default budget, and a budget that allows only a few values in each live set.
fn budgets(problem: &Problem, seed: u64) -> [Budget; 2] {
    [Budget::for_size_of(problem), Budget { visits: 0, nearest: seed as usize / 2 % 8 }]
}

#[test]
fn code_allocated_without_whole_live_sets_computes_the_same() {
    let mut leases = 0;
    for seed in 0..4000 {
        let (mut code, registers) = generate(seed);
        let (original, problem) = (code.clone(), Problem::new(&mut code, &registers).unwrap());
        let allocation = solve(&problem, budgets(&problem, seed)[1]);
        check(&problem, &allocation).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        apply(&mut code, &problem, &allocation);
        leases += allocation.leases.len();
        let (got, expected) =
            (run(&code, &registers, allocation.spill_bytes, seed), run(&original, &registers, 0, seed));
        assert_eq!(got, expected, "seed {seed}");
    }
    assert!(leases > 10_000, "{leases}");
}

#[test]
fn many_values_across_many_blocks_take_few_claims_and_share_slots() {
    const VALUES: usize = 2000;
    let (registers, mut code) = (generate(0).1, Code::<Toy>::default());
    // Twice over, a block defines each value, and then a block uses each.
    for _ in 0..2 {
        let values: Vec<_> = (0..VALUES).map(|_| code.new_reg(Class::Int)).collect();
        for (role, &value) in [Role::Def, Role::Use].into_iter().flat_map(|role| values.iter().map(move |v| (role, v)))
        {
            let inst = Toy::Mix { operands: vec![(value, role, Class::Int)], clobbers: crate::RegSet::EMPTY };
            let edges = vec![MachEdge::plain(planish_ir::Block::from_u32(code.blocks.len() as u32 + 1))];
            code.blocks.push(MachBlock { params: Vec::new(), insts: vec![inst.into()], edges, frequency: 1.0 });
        }
    }
    code.blocks.values_mut().last().unwrap().edges.clear();
    let problem = Problem::new(&mut code, &registers).unwrap();
    let allocation = solve(&problem, Budget::for_size_of(&problem));
    assert_eq!(check(&problem, &allocation), Ok(()));
    let claims: usize = allocation.blocks.values().map(|block| block.claims.len()).sum();
    assert!(claims + allocation.leases.len() <= 8 * code.blocks.len(), "{claims} claims");
    assert!(allocation.spill_bytes <= VALUES as u32 * registers.int_bytes, "{} bytes", allocation.spill_bytes);
}

#[test]
fn allocated_code_computes_the_same() {
    // The test means little unless copies, spills, reloads and rematerializations are all common.
    let mut counts = [0; 4];
    for seed in 0..4000 {
        let (mut code, registers) = generate(seed);
        let original = code.clone();
        let spill_bytes = allocate(&mut code, &registers).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        for input in 0..3 {
            assert_eq!(run(&code, &registers, spill_bytes, input), run(&original, &registers, 0, input), "seed {seed}");
        }
        for block in code.blocks.values_mut() {
            assert!(block.params.is_empty() && block.edges.iter().all(|edge| edge.args.is_empty()), "seed {seed}");
            for crate::At { inst, .. } in &mut block.insts {
                crate::MachInst::operands(inst, &mut |reg, _| assert!(!reg.is_virtual(), "seed {seed}"));
                match inst {
                    Toy::Mix { .. } => {}
                    Toy::Copy { .. } => counts[0] += 1,
                    Toy::Spill { .. } => counts[1] += 1,
                    Toy::Reload { .. } => counts[2] += 1,
                    Toy::Constant { .. } => counts[3] += 1,
                }
            }
        }
    }
    assert!(counts.iter().all(|&count| count > 4000), "{counts:?}");
}
