//! The lifter must say enough: from registers of which nothing is known, these sequences bound rax.

use fastrand::Rng;
use planish_check::isa::{Flow, Isa, Machine, Pc, Target};
use planish_check::x64::X64;

use crate::case::Case;
use crate::common::image;
use crate::machine::machine;
use crate::tools::assemble;

#[test]
fn results_are_bounded() {
    let bounds = [
        (0, "xor eax, eax"),
        (1, "xor eax, eax; setl al | setb al; movzx eax, al | mov eax, 0; seto al | shr rax, 63"),
        (15, "vmovmskps eax, xmm0 | and eax, 15 | shr eax, 28 | mov ecx, 15; andn eax, edx, ecx"),
        (32, "lzcnt eax, ecx | tzcnt eax, ecx | popcnt eax, ecx"),
        (64, "lzcnt rax, rcx | tzcnt rax, rcx | popcnt rax, rcx"),
        (0xff, "vpextrb eax, xmm0, 1 | movzx eax, sil | mov ecx, 24; shrx eax, edx, ecx"),
        (0xffff, "vpextrw eax, xmm0, 1 | vpmovmskb eax, xmm0 | mov ecx, 0x10000; xor edx, edx; div ecx"),
        (0xffff_ffff, "bswap eax | vmovd eax, xmm0 | vcvttsd2si eax, xmm0 | idiv ecx | cpuid | rorx eax, ecx, 3"),
    ];
    for (bound, text) in bounds {
        for (piece, code) in assemble(text) {
            let before = Case::new(&[], &mut Rng::with_seed(0)).before;
            let (mut machine, mut pc) = (machine(&before), Pc::at(0));
            (0..16).for_each(|register| machine.forget(register).unwrap());
            while (pc.offset as usize) < code.len() {
                let flow = X64.step(&image(&code, &[]), pc, &mut machine);
                let Ok(Flow::To(Target::Next(next))) = flow else { panic!("{piece}: {flow:?}") };
                pc = next;
            }
            assert_eq!(machine.registers[0].range.unsigned().1, bound, "{piece}");
        }
    }
}
