//! Random reducible functions, on machines with too few registers for them.

use cranelift_entity::{EntityRef, SecondaryMap};
use fastrand::Rng;
use planish_ir::{Block, Dominators, Function};

use super::toy::{Operand, Toy};
use crate::regalloc::RegisterFile;
use crate::{Class, Code, MachBlock, MachEdge, Reg, RegSet, Remat, Role, estimate_frequencies};

struct Generator {
    rng: Rng,
    registers: RegisterFile,
    code: Code<Toy>,
    /// The values that may be used here, oldest first.
    scope: Vec<Reg>,
}

pub fn generate(seed: u64) -> (Code<Toy>, RegisterFile) {
    let mut rng = Rng::with_seed(seed);
    let banks = [0, 16].map(|first| RegSet::range(Reg::physical(first), Reg::physical(first + rng.u8(3..7))));
    let registers = RegisterFile {
        banks,
        cheap: RegSet(rng.u64(..)),
        saved: RegSet(rng.u64(..)),
        int_bytes: if rng.bool() { 4 } else { 8 },
        has_cheap_moves: rng.bool(),
        keeps_constants: rng.bool(),
        widest_float: [Class::Single, Class::Double, Class::Double, Class::Vector][rng.usize(..4)],
        for_size: rng.bool(),
    };
    let mut generator = Generator { rng, registers, code: Code::default(), scope: Vec::new() };
    let dominators = generator.add_blocks();
    generator.fill_blocks(&dominators);
    estimate_frequencies(&mut generator.code, None);
    (generator.code, registers)
}

impl Generator {
    fn class(&mut self) -> Class {
        [Class::Int, Class::Int, Class::Single, self.registers.widest_float][self.rng.usize(..4)]
    }

    fn add_edge(&mut self, from: Block, to: Block) {
        let odds = [1.0, 1.0, 0.001, 20.0][self.rng.usize(..4)];
        self.code.blocks[from].edges.push(MachEdge { odds, ..MachEdge::plain(to) });
    }

    /// Edges go forward, or back to a dominator, which keeps both the dominators and the graph reducible.
    fn add_blocks(&mut self) -> Dominators {
        self.code.blocks.push(MachBlock::default());
        for index in 1..self.rng.usize(1..14) {
            let count = if self.rng.u32(..4) == 0 { self.rng.u32(6..20) } else { self.rng.u32(..3) };
            let params = (0..count).map(|_| self.fresh()).collect();
            let block = self.code.blocks.push(MachBlock { params, ..MachBlock::default() });
            for _ in 0..self.rng.u32(1..3) {
                let from = Block::new(self.rng.usize(index.saturating_sub(3)..index));
                self.add_edge(from, block);
            }
        }
        let dominators = Dominators::new(&self.code.cfg());
        for block in self.code.blocks.keys() {
            let above = std::iter::successors(Some(block), |&block| dominators.parent(block));
            for header in above.filter(|&header| header != Function::ENTRY) {
                if self.rng.u32(..6) == 0 {
                    self.add_edge(block, header);
                }
            }
        }
        dominators
    }

    fn fill_blocks(&mut self, dominators: &Dominators) {
        let mut at_exit: SecondaryMap<Block, Vec<Reg>> = SecondaryMap::new();
        for block in self.code.blocks.keys() {
            self.scope = dominators.parent(block).map_or(Vec::new(), |parent| at_exit[parent].clone());
            self.scope.extend(&self.code.blocks[block].params);
            let mut insts: Vec<Toy> = (0..self.rng.u32(..7)).map(|_| self.inst()).collect();
            // A loop of empty blocks would never use up a run's fuel.
            if !matches!(&self.code.blocks[block].edges[..], [edge] if edge.to > block) {
                let operands = (0..self.rng.u32(..3)).map(|_| self.use_as(Role::Use)).collect();
                insts.push(Toy::Mix { operands, clobbers: RegSet::EMPTY });
            }
            self.code.blocks[block].insts = insts.into_iter().map(Into::into).collect();
            for index in 0..self.code.blocks[block].edges.len() {
                let params = self.code.blocks[self.code.blocks[block].edges[index].to].params.clone();
                let args = params.into_iter().map(|param| self.value(self.code.class(param))).collect();
                self.code.blocks[block].edges[index].args = args;
            }
            at_exit[block] = std::mem::take(&mut self.scope);
        }
    }

    fn fresh(&mut self) -> Reg {
        let class = self.class();
        self.code.new_reg(class)
    }

    fn value(&mut self, class: Class) -> Reg {
        let fitting: Vec<Reg> = self.scope.iter().copied().filter(|&reg| self.code.class(reg) == class).collect();
        if let Some(value) = self.rng.choice(fitting).filter(|_| self.rng.u32(..12) != 0) {
            return value;
        }
        let to = self.code.new_reg(class);
        self.code
            .set_remat(to, Remat { inst: Toy::Constant { class, to, bits: self.rng.u64(..) }, cheap: self.rng.bool() });
        self.scope.push(to);
        to
    }

    fn use_as(&mut self, role: Role) -> Operand {
        let class = self.class();
        (self.value(class), role, class)
    }

    fn inst(&mut self) -> Toy {
        let (operands, clobbers) = if self.rng.u32(..5) == 0 { self.call() } else { (self.plain(), RegSet::EMPTY) };
        self.scope.extend(operands.iter().filter(|operand| operand.1.is_def()).map(|operand| operand.0));
        Toy::Mix { operands, clobbers }
    }

    fn plain(&mut self) -> Vec<Operand> {
        let ties = self.rng.usize(..5).saturating_sub(2);
        let room = self.registers.banks[0].len().min(self.registers.banks[1].len()) - 2 * ties;
        let mut operands: Vec<Operand> = (0..self.rng.usize(..=room.min(3))).map(|_| self.use_as(Role::Use)).collect();
        for _ in 0..ties {
            let tied @ (.., class) = self.use_as(Role::TiedUse);
            operands.extend([tied, (self.code.new_reg(class), Role::TiedDef, class)]);
        }
        for _ in 0..self.rng.u32(..3) {
            let result = self.fresh();
            operands.push((result, Role::Def, self.code.class(result)));
        }
        operands
    }

    /// A call takes and returns values in fixed registers, and may clobber any of the other registers.
    fn call(&mut self) -> (Vec<Operand>, RegSet) {
        let mut operands = Vec::new();
        for is_def in [false, true] {
            let mut taken = RegSet::EMPTY;
            for _ in 0..self.rng.u32(..6) {
                let class = self.class();
                let Some(reg) = self.rng.choice((self.registers.bank(class) - taken).iter().collect::<Vec<_>>()) else {
                    break;
                };
                taken.insert(reg);
                operands.push(match is_def {
                    false => (self.value(class), Role::FixedUse(reg), class),
                    true => (self.code.new_reg(class), Role::FixedDef(reg), class),
                });
            }
        }
        let clobbers = [0, self.rng.u64(..), u64::MAX][self.rng.usize(..3)];
        (operands, RegSet(clobbers) & (self.registers.banks[0] | self.registers.banks[1]))
    }
}
