//! Changes one instruction of a proved function at a time. What is still proved must still run as the module does.

use fastrand::Rng;
use object::{Object, ObjectSection, ObjectSymbol};
use planish::Abi;
use planish_run::{Binding, Command, Module, Settings, Value, executor_for};
use planish_verify::{Verdict, Verifier};
use planish_wast::interpret;

use super::{options, sample};

/// `PLANISH_MUTATIONS` asks for another number.
const MUTATIONS: usize = 40;
/// Fewer say little of the share that is not attempted.
const FAIR_SAMPLE: usize = 200;

/// The place in the file and the length of each instruction in a symbol.
pub fn instructions(code: &[u8], name: &str) -> Vec<(usize, usize)> {
    let file = object::File::parse(code).unwrap();
    let text = file.section_by_name(".text").unwrap().file_range().unwrap().0 as usize;
    let marks = |name| file.symbols().filter(|it| it.name() == Ok(name)).map(|it| it.address()).collect::<Vec<_>>();
    let (data, resumed) = (marks("$d"), marks("$t"));
    let last = |marks: &[u64], at: u64| marks.iter().copied().filter(|&mark| mark <= at).max();
    let (symbol, mut all) = (file.symbol_by_name(name).unwrap(), Vec::new());
    let (mut at, end) = (symbol.address() & !1, (symbol.address() & !1) + symbol.size());
    while at < end {
        let is_code = last(&data, at) < last(&resumed, at);
        let length = if is_code && code[text + at as usize + 1] >= 0xe8 { 4 } else { 2 };
        all.extend(is_code.then_some((text + at as usize, length)));
        at += length as u64;
    }
    all
}

/// Calls of one export, each followed by a look at memory.
fn calls(rng: &mut Rng, module: &Module, export: usize) -> Vec<Command> {
    let (_, ty) = module.function(&module.interface.exports[export].name).unwrap();
    let mut commands = vec![Command::Instantiate { module: 0, imports: vec![Binding::IdleFunction] }];
    for _ in 0..200 {
        let argument = |ty: &planish_wasm::ValueType| {
            let choices =
                [rng.i64(-1..9), rng.i64(0..300), rng.i64(65520..65540), rng.i64(..) << rng.u32(..64), rng.i64(..)];
            let bits = choices[rng.usize(..choices.len())];
            if *ty == planish_wasm::ValueType::I32 { Value::I32(bits as i32) } else { Value::I64(bits) }
        };
        commands.push(Command::Call { module: 0, export, arguments: ty.params.iter().map(argument).collect() });
    }
    commands.push(Command::HashMemory { module: 0 });
    commands
}

#[test]
fn a_changed_instruction_is_refuted_or_harmless() {
    let rng = &mut Rng::with_seed(1);
    let executor =
        executor_for("cortex-m4".parse().unwrap(), Settings { timeout: None, keep: None, watches_alignment: true })
            .unwrap();
    let compile = |abi| Module::compile(sample().as_bytes(), options("cortex-m4").abi(abi)).unwrap();
    let modules = [Abi::Instance, Abi::Direct].map(compile);
    let (mut refuted, mut harmless, mut not_attempted) = (0, 0, 0);
    let count = std::env::var("PLANISH_MUTATIONS").map_or(MUTATIONS, |count| count.parse().unwrap());
    for round in 0..count {
        let mut module = modules[round % 2].clone();
        let of_export = |(export, own): (usize, &planish_wasm::Export)| {
            instructions(&module.artifacts.code, &own.c_name).into_iter().map(move |place| (place, export))
        };
        let places: Vec<_> = module.interface.exports.iter().enumerate().flat_map(of_export).collect();
        let ((at, length), export) = places[rng.usize(..places.len())];
        let original = module.artifacts.code.clone();
        // One bit is flipped, but none that would change the instruction's length.
        while module.artifacts.code == original || (module.artifacts.code[at + 1] >= 0xe8) != (length == 4) {
            module.artifacts.code.copy_from_slice(&original);
            module.artifacts.code[at + rng.usize(..length)] ^= 1 << rng.u32(..8);
        }
        let mut verifier = Verifier::new(&module.wasm, &module.artifacts.code).unwrap();
        let function = verifier.functions().swap_remove(export);
        let name = &function.name;
        let change =
            format!("{name}: {:02x?} to {:02x?}", &original[at..][..length], &module.artifacts.code[at..][..length]);
        match verifier.verify(&function).unwrap() {
            Verdict::Refuted { .. } => refuted += 1,
            Verdict::NotAttempted { reason } => {
                println!("{change} {reason}");
                not_attempted += 1;
            }
            Verdict::Proved { .. } => {
                let (commands, batch) = (calls(rng, &module, export), [module]);
                let expected = interpret(&batch, &commands, executor.memory_limit()).outcomes;
                assert_eq!(executor.execute("mutation", &batch, &commands).unwrap(), expected, "{change}");
                harmless += 1;
            }
        }
    }
    println!("{refuted} refuted, {harmless} harmless, {not_attempted} not attempted");
    assert!(not_attempted <= count.max(FAIR_SAMPLE) / 10 && refuted > count / 2);
}
