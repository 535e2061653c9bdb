//! Seeded programs that mix all that the assembler decides.

use planish_ir::{DataContents, FuncId, Linkage, Symbol, Trap};
use planish_mach::RegSet;
use planish_thumb::inst::{Callee, Cond, Inst, Op, Operand, Test};
use planish_thumb::regs::{PC, r, s};

use crate::module::{Module, RETURN, STEP, block, code, filler, label};

const TRAPS: [Trap; 2] = [Trap::MemoryOutOfBounds, Trap::DivideByZero];

struct Generator {
    state: u64,
    callees: Vec<FuncId>,
    symbols: Vec<Symbol>,
}

impl Generator {
    fn below(&mut self, limit: u32) -> u32 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as u32 % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// What may lie in an `it` block and falls through.
    fn straight(&mut self, literals: u32) -> Op {
        let (rd, bits) = (r(self.below(13) as u8), 0x1234_0000 + self.below(literals));
        match self.below(12) {
            0..=3 => Op::Literal { rd, bits },
            4 => Op::Literal { rd: s(self.below(32) as u8), bits },
            5 => Op::DoubleLiteral { rd: s(2 * self.below(16) as u8), bits: u64::from(bits) << 20 },
            6 => match self.pick(&self.symbols.clone()) {
                symbol @ Symbol::Func(_) => Op::Address { rd, symbol, offset: 0 },
                symbol @ Symbol::Data(_) => Op::Address { rd, symbol, offset: self.pick(&[0, 3, 4096, u32::MAX]) },
            },
            7 => Op::Call(Callee::Direct(self.pick(&self.callees.clone())), Box::default()),
            8 => Op::Test { op: Test::Cmp, rn: rd, src: Operand::Imm(1) },
            _ => STEP,
        }
    }

    fn function(&mut self) -> Vec<Inst> {
        let blocks = self.pick(&[1, 5, 40, 300]);
        // Each function draws its own mix of instructions.
        let (literals, spacing) = (self.pick(&[3, 30, 100_000]), self.pick(&[2, 10, 60, 400]));
        let (locality, barriers) = (self.pick(&[3, 12, blocks]), self.pick(&[1, 10, 1000]));
        let weights: Vec<u32> = (0..7).flat_map(|kind| vec![kind; self.pick(&[0, 1, 6])]).chain([0]).collect();
        let all = (0..blocks).map(block).collect();
        let mut insts = code![Op::JumpTable { index: r(0), targets: all }];
        for number in 0..blocks {
            let near =
                |g: &mut Generator| block((number + g.below(2 * locality)).saturating_sub(locality).min(blocks - 1));
            insts.extend(code![label(number), Op::Movt { rd: r(11), tied: r(11), imm: number as u16 }]);
            for _ in 0..self.below(10) {
                let cond = self.pick(&Cond::ALL);
                insts.extend(match self.pick(&weights) {
                    0 => code![filler(2 * self.below(spacing))],
                    1 => code![self.straight(literals)],
                    2 => {
                        let conditional =
                            |_| Inst { op: self.straight(literals), when: Some(self.pick(&[cond, cond.inverse()])) };
                        (0..cond as usize % 6).map(conditional).collect()
                    }
                    3 => code![Op::JumpIf(cond, near(self))],
                    4 => {
                        code![Op::JumpIfZero { zero: self.below(2) == 0, rn: r(self.below(10) as u8), to: near(self) }]
                    }
                    5 => code![Op::Trap(Some(self.pick(&[cond, Cond::Hi, Cond::Hs, Cond::Lo])), self.pick(&TRAPS))],
                    _ => {
                        let exits = [RETURN, Op::TailCall(self.pick(&self.callees.clone()))];
                        code![Inst { op: exits[self.below(2) as usize].clone(), when: Some(cond) }]
                    }
                });
            }
            if self.below(barriers) == 0 || number == blocks - 1 {
                insts.push(Inst::from(match self.below(6) {
                    0 => Op::Pop(RegSet::of(PC)),
                    1 => Op::Trap(None, self.pick(&TRAPS)),
                    2 => Op::TailCall(self.pick(&self.callees.clone())),
                    3 => Op::JumpTable { index: r(3), targets: (0..=self.below(20)).map(|_| near(self)).collect() },
                    _ => Op::Jump(near(self)),
                }));
            }
        }
        insts
    }
}

fn module(seed: u64) -> Module {
    let mut module = Module { for_size: seed % 2 == 1, ..Module::new() };
    module.add_stub(TRAPS[0]);
    let mut callees = vec![module.declare("imported", Linkage::Imported)];
    for (name, linkage) in [("local", Linkage::Local), ("exported", Linkage::Exported), ("weak", Linkage::Weak)] {
        callees.push(module.define_as(name, linkage, code![RETURN]));
    }
    let entries = callees.iter().copied().map(Some).chain([None]).collect();
    let data = [
        module.add_data("odd", DataContents::Guest(vec![9; 3]), 1),
        module.add_data("guest", DataContents::Guest(vec![1, 2, 3, 4, 5]), 8),
        module.add_data("bytes", DataContents::Table(vec![6, 7, 8]), 1),
        module.add_data("functions", DataContents::Functions(entries), 4),
        module.add_data("flag", DataContents::Reserved(1), 1),
        module.add_data("instance", DataContents::Reserved(100), 8),
    ];
    module.program.data[data[1]].exported = seed.is_multiple_of(3);
    let symbols = callees.iter().copied().map(Symbol::Func).chain(data.map(Symbol::Data)).collect();
    let mut generator = Generator { state: seed, callees, symbols };
    for _ in 0..25 {
        module.add(generator.function());
    }
    module.add_stub(TRAPS[1]);
    module
}

#[test]
fn every_branch_and_literal_finds_its_target() {
    for seed in 0..8 {
        println!("seed {seed}");
        let module = module(seed);
        assert_eq!(module.check().followed, module.unit.functions.iter().map(|(_, insts)| insts.len()).sum());
    }
}

#[test]
fn the_output_is_the_same_every_time() {
    assert!(module(1).object() == module(1).object());
}
