//! The sequences that run as one step, and those that only look like them.

use fastrand::Rng;
use planish_check::isa::{Flow, Inert, Isa, Pc, Target};
use planish_check::x64::X64;

use crate::assert_agree;
use crate::case::{Case, STACK_TOP};
use crate::common::{image, seeds};
use crate::tools::assemble;

/// Whether the first step goes beyond the first instruction.
fn is_fused(code: &[u8]) -> bool {
    let step = |code| X64.step(&image(code, &[]), Pc::at(0), &mut Inert::default());
    let first = (1..=code.len()).find(|&length| step(&code[..length]).is_ok()).unwrap();
    step(code) != Ok(Flow::To(Target::Next(Pc::at(first as u32))))
}

fn assert_apart(pieces: &[String]) {
    for (text, code) in assemble(&pieces.join("|")) {
        assert!(!is_fused(&code), "{text}");
    }
}

/// One piece for each replacement in the text.
fn variants(text: &str, changes: &[(&str, &str)]) -> Vec<String> {
    changes.iter().map(|(old, new)| text.replacen(old, new, 1)).collect()
}

#[test]
fn jump_tables_agree() {
    for seed in seeds(5) {
        let (rng, mut pieces, mut indices) = (&mut Rng::with_seed(seed), Vec::new(), Vec::new());
        for _ in 0..4000 {
            let numbers: [u32; 6] = std::array::from_fn(|_| [0, 1, 4, 5, 12, 13][rng.usize(..6)]);
            let [start, entry, index, a, b, c] = numbers.map(X64::register_name);
            let (sum, other) = if rng.bool() { (start, entry) } else { (entry, start) };
            let mut mostly = |right, wrong| if rng.u32(..8) == 0 { wrong } else { right };
            let (base, other, target) = (mostly(start, a), mostly(other, b), mostly(sum, c));
            if index != "rsp" {
                pieces.push(format!(
                    "lea {start}, [rip + 1f]; movsxd {entry}, dword ptr [{base} + 4 * {index}]; add {sum}, {other}; \
                 notrack jmp {target}; 1: .long -20, 100, -3, 7"
                ));
                indices.push(numbers[2] as usize);
            }
        }
        let (text, mut cases) = (pieces.join("|"), Vec::new());
        for ((_, code), index) in assemble(&text).into_iter().zip(indices).filter(|((_, code), _)| is_fused(code)) {
            let mut case = Case { steps: 4, ..Case::new(&code, rng) };
            case.before.registers[index] = rng.u64(..4);
            cases.push(case);
        }
        assert_agree(1000, &cases);
        let text = "lea rax, [rip + 32]; movsxd rcx, dword ptr [rax + 4 * rdx]; add rax, rcx; jmp rax";
        assert_apart(&variants(
            text,
            &[
                ("lea rax", "lea eax"),
                ("4 *", "8 *"),
                ("rdx]", "rdx + 4]"),
                ("movsxd rcx, dword", "movsx rcx, word"),
                ("movsxd rcx", "mov ecx"),
                ("add rax, rcx", "add eax, ecx"),
                ("add", "sub"),
                ("jmp", "call"),
                ("jmp rax", "jmp [rax]"),
            ],
        ));
    }
}

#[test]
fn probes_agree() {
    for seed in seeds(6) {
        let rng = &mut Rng::with_seed(seed);
        let text = |bytes| format!("lea r11, [rsp - {bytes}]; 1: sub rsp, 4096; test [rsp], eax; cmp rsp, r11; jne 1b");
        let case = |pages: u64| {
            let mut case = Case { steps: 1 + 4 * pages, ..Case::new(&assemble(&text(4096 * pages))[0].1, rng) };
            case.before.registers[4] = STACK_TOP - rng.u64(..4096);
            case
        };
        assert_agree(3, &[1, 2, 7].map(case));
        let changes = [
            ("8192", "0"),
            ("8192", "8200"),
            ("- 8192", "+ 8192"),
            ("lea r11", "lea r10"),
            ("lea r11", "lea r11d"),
            ("[rsp -", "[rbp -"),
            ("[rsp -", "[rsp + rax -"),
            ("4096", "8192"),
            ("test", "add"),
            ("jne", "je"),
            ("1b", "8b"),
        ];
        assert_apart(&variants(&text(8192), &changes));
    }
}

#[test]
fn divisions_agree() {
    for seed in seeds(7) {
        let rng = &mut Rng::with_seed(seed);
        let text = ["ecx", "rcx", "eax", "rax", "r9d", "r10"].map(|divisor| format!("xor edx, edx; div {divisor}"));
        let mut cases = Vec::new();
        for (_, code) in assemble(&text.join("|")) {
            cases.extend((0..300).map(|_| Case { steps: 2, ..Case::new(&code, rng) }));
        }
        assert_agree(1400, &cases);
        let changes = [("div", "idiv"), ("rcx", "rdx"), ("edx;", "eax;"), ("edx, edx", "dx, dx"), ("xor", "and")];
        assert_apart(&variants("xor edx, edx; div rcx", &changes));
    }
}
