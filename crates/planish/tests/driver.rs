//! What the shared driver does with IR that no module gives, on every back end.

use planish_ir::PassControl;
use planish_mach::{Cause, Options, compile};
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu, Thumb};

/// The listing, or the cause of the error, on each back end. `PTR` in the text is the pointer's type.
fn on_each(text: &str) -> [Result<String, Cause>; 3] {
    let parse = |pointer| planish_ir::parse(&format!("pointer PTR\n{text}").replace("PTR", pointer)).unwrap();
    let (options, control) = (Options { optimize: true, listing: true, ..Options::default() }, &PassControl::default());
    let cpu = Cpu {
        strict_align: false,
        name: "cortex-m3",
        architecture: Architecture::V7M,
        dsp: false,
        fpu: Fpu::None,
        float_abi: FloatAbi::Soft,
    };
    let [mut thumb, mut aarch64, mut x64] = ["i32", "i64", "i64"].map(parse);
    [
        compile(&Thumb::new(&mut thumb, cpu, options), &mut thumb, options, control),
        compile(&planish_aarch64::Aarch64, &mut aarch64, options, control),
        compile(&planish_x64::X64::new(&mut x64), &mut x64, options, control),
    ]
    .map(|compiled| compiled.map(|it| it.output.listing.unwrap()).map_err(|error| error.cause))
}

#[test]
fn a_tail_call_that_cannot_be_a_jump_is_an_error() {
    for (arguments, convention, is_legal) in [(3, "", true), (17, "", false), (3, "c exported", false)] {
        let params = Vec::from_iter((0..arguments).map(|index| format!("p{index}: i32"))).join(", ");
        let ones = vec!["1"; arguments].join(", ");
        let text = format!("func g({params}) {{\nreturn\n}}\nfunc f() {convention} {{\ncall g({ones})\ntail_call\n}}");
        for result in on_each(&text) {
            assert!(
                if is_legal { result.is_ok() } else { matches!(result, Err(Cause::TailCall)) },
                "{text}: {result:?}"
            );
        }
    }
}

#[test]
fn the_heavier_edge_is_laid_out_first() {
    for (weights, first, second) in
        [(["weight 900", "weight 1"], "91", "92"), (["weight 1", "weight 900"], "92", "91"), (["cold", ""], "92", "91")]
    {
        let side = |name, value| format!("{name}:\ncall g({value})\nreturn\n");
        let branch = format!("branch x, a {}, b {}", weights[0], weights[1]);
        let text = format!(
            "func g(i32) c imported\nfunc f(x: i32) c exported {{\n{branch}\n{}{}}}",
            side("a", 91),
            side("b", 92)
        );
        for listing in on_each(&text).map(Result::unwrap) {
            let place = |value: &str| {
                listing.find(value).or(listing.find(&format!("{:#x}", value.parse::<u8>().unwrap()))).unwrap()
            };
            assert!(place(first) < place(second), "{weights:?}\n{listing}");
        }
    }
}

#[test]
fn only_a_stack_check_ends_a_chain_of_frames() {
    let most = |check: &str| {
        let text = format!(
            "stack_budget 100000\nstack_limit -8\nfunc f(p: PTR) {{\n{check}\nreturn\n}}
             func entry(p: PTR) c exported context param 0 {{\ncall f(p)\nreturn\n}}"
        );
        let mut program = planish_ir::parse(&format!("pointer i64\n{text}").replace("PTR", "i64")).unwrap();
        compile(&planish_aarch64::Aarch64, &mut program, Options::default(), &PassControl::default())
            .unwrap()
            .stack
            .most
    };
    assert!(most("x = stack_pointer.PTR\nstore64 indirect [p], x") < 100);
    assert!(most("x = stack_check.i32 p\ntrap_if x, stack_exhausted") > 100_000);
}
