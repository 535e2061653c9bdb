//! Random functions of a toy machine must compute the same once their registers are allocated.

mod corrupt;
mod generate;
mod toy;

use super::allocate;
use generate::generate;
use toy::{Toy, run};

#[test]
fn allocated_code_computes_the_same() {
    // Copies, spills, reloads and values made again: the test means little unless each is common.
    let mut counts = [0; 4];
    for seed in 0..4000 {
        let (mut code, machine) = generate(seed);
        let original = code.clone();
        let spill_bytes = allocate(&mut code, &machine).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        for input in 0..3 {
            assert_eq!(run(&code, &machine, spill_bytes, input), run(&original, &machine, 0, input), "seed {seed}");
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
