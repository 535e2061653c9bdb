//! Expands each instruction of the C extension to the base instruction that it stands for.

use super::{BRANCH, Instruction, JAL, JALR, LOAD, LOAD_FP, LUI, OP_IMM, RA, SP, STORE, STORE_FP, ZERO};
use super::{extended, field, gather};

/// What the manual calls a hint either has no expansion here, or writes x0, which the base instruction may not.
pub fn expand(bits: u32) -> Option<Instruction> {
    let (funct3, high, rd, rs2) = (field(bits, 13, 3), field(bits, 12, 1), field(bits, 7, 5), field(bits, 2, 5));
    let (short_rd, short_rs2) = (8 + field(bits, 7, 3), 8 + field(bits, 2, 3));
    let imm = extended(high << 5 | rs2, 6);
    let nonzero = |imm: u32| (imm != 0).then_some(imm);
    let count = || nonzero(imm).filter(|_| high == 0);
    let (load, store) = if funct3 & 1 == 1 { (LOAD_FP, STORE_FP) } else { (LOAD, STORE) };
    let stored = |rs1, rs2, imm| Instruction { rs2, ..Instruction::immediate(store, 2, 0, rs1, imm) };
    let word_offset = || gather(bits, &[(10, 3, 3), (6, 1, 2), (5, 1, 6)]);
    let add = |rd, rs1, imm| Instruction::immediate(OP_IMM, 0, rd, rs1, imm);
    Some(match (bits & 3, funct3) {
        // c.addi4spn, c.lw, c.flw, c.sw, c.fsw
        (0, 0) => add(short_rs2, SP, nonzero(gather(bits, &[(11, 2, 4), (7, 4, 6), (6, 1, 2), (5, 1, 3)]))?),
        (0, 2 | 3) => Instruction::immediate(load, 2, short_rs2, short_rd, word_offset()),
        (0, 6 | 7) => stored(short_rd, short_rs2, word_offset()),
        // c.addi, c.jal, c.j, c.li, c.addi16sp, c.lui
        (1, 0) => add(rd, rd, nonzero(imm)?),
        (1, 1 | 5) => {
            let fields = [(12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
            Instruction::immediate(JAL, 0, if funct3 == 1 { RA } else { ZERO }, 0, extended(gather(bits, &fields), 12))
        }
        (1, 2) => add(rd, ZERO, imm),
        (1, 3) if rd == SP => {
            add(SP, SP, nonzero(extended(gather(bits, &[(12, 1, 9), (6, 1, 4), (5, 1, 6), (3, 2, 7), (2, 1, 5)]), 10))?)
        }
        (1, 3) => Instruction::immediate(LUI, 0, rd, 0, nonzero(imm)? << 12),
        // c.srli, c.srai, c.andi, c.sub, c.xor, c.or, c.and
        (1, 4) => match (field(bits, 10, 2), field(bits, 5, 2)) {
            (kind @ (0 | 1), _) => Instruction::immediate(OP_IMM, 5, short_rd, short_rd, kind << 10 | count()?),
            (2, _) => Instruction::immediate(OP_IMM, 7, short_rd, short_rd, imm),
            _ if high == 1 => return None,
            (_, kind) => {
                let (funct7, funct3) = [(0x20, 0), (0, 4), (0, 6), (0, 7)][kind as usize];
                Instruction::registers(funct7, funct3, short_rd, short_rd, short_rs2)
            }
        },
        // c.beqz, c.bnez
        (1, 6 | 7) => {
            let distance = gather(bits, &[(12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)]);
            Instruction::immediate(BRANCH, funct3 & 1, 0, short_rd, extended(distance, 9))
        }
        // c.slli, c.lwsp, c.flwsp, c.jr, c.jalr, c.mv, c.add, c.swsp, c.fswsp
        (2, 0) => Instruction::immediate(OP_IMM, 1, rd, rd, count()?),
        (2, 2 | 3) => Instruction::immediate(load, 2, rd, SP, gather(bits, &[(12, 1, 5), (4, 3, 2), (2, 2, 6)])),
        (2, 4) if rs2 == ZERO => Instruction::immediate(JALR, 0, if high == 1 { RA } else { ZERO }, nonzero(rd)?, 0),
        (2, 4) => Instruction::registers(0, 0, rd, if high == 1 { rd } else { ZERO }, rs2),
        (2, 6 | 7) => stored(SP, rs2, gather(bits, &[(9, 4, 2), (7, 2, 6)])),
        _ => return None,
    })
}
