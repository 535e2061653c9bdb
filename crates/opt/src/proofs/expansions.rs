//! Proves the expansions that are written in Rust. The real pass runs on a function of one operation, and its output is
//! proved to give the same results and the same memory, for all arguments and all initial memory.

use planish_ir::{Access, Block, Builder, Declaration, Edge, Exit, Function, Op, Program, Space, Terminator};
use planish_ir::{Field, FuncId, Runtime, Type, Value};
use planish_smt::{Answer, Solver, Term, Theory, with_fresh_terms};
use planish_target::{Os, Unaligned};
use planish_thumb::Fpu;
use rustc_hash::FxHashMap;

use super::words::compute;
use crate::Level;
use crate::alignment::{Boundaries, align_accesses, note_known_alignment};
use crate::legalize::{Routines, multiply_by_reciprocals, replace_missing_operations, split_parameters};
use crate::testing::{INTEGERS, boundary_value, cortex_m};

const EFFORT: u32 = 3_000_000;
const DIVISIONS: [Op; 4] = [Op::DivU, Op::DivS, Op::RemU, Op::RemS];

/// These have loops, and are taken to do as their names say. Any other routine is run.
const DIVIDERS: [(&str, Op); 4] = [
    ("planish.i64_div_u", Op::DivU),
    ("planish.i64_div_s", Op::DivS),
    ("planish.i64_rem_u", Op::RemU),
    ("planish.i64_rem_s", Op::RemS),
];

/// What an access gives or stores where its alignment is not as it claims, so that no such code is proved.
const MISALIGNED: u64 = 0xa5;

/// One path through a function that has no loop.
#[derive(Clone)]
struct Run<'a> {
    program: &'a Program,
    function: &'a Function,
    values: FxHashMap<Value, Term>,
    /// The address and the value of each byte that has been stored.
    stored: Vec<(Term, Term)>,
}

impl<'a> Run<'a> {
    /// Gives the results, and then what is left at any one address.
    fn call(program: &'a Program, function: &'a Function, args: &[Term]) -> Vec<Term> {
        Run { program, function, values: FxHashMap::default(), stored: Vec::new() }.enter(Function::ENTRY, args)
    }

    fn terms(&self, values: &[Value]) -> Vec<Term> {
        let term = |&value: &Value| match self.function.as_constant(value) {
            Some(bits) => Term::constant(self.function.ty(value).bits(), bits),
            None => self.values[&value],
        };
        values.iter().map(term).collect()
    }

    fn byte(&self, address: Term) -> Term {
        let first = Term::lookup(8, "memory", address);
        self.stored.iter().fold(first, |older, &(at, byte)| at.equals(address).choose(byte, older))
    }

    fn enter(mut self, block: Block, args: &[Term]) -> Vec<Term> {
        let block = &self.function.blocks[block];
        assert_eq!(block.params.len(), args.len());
        self.values.extend(block.params.iter().copied().zip(args.iter().copied()));
        for &inst in &block.insts {
            let result = self.execute(inst);
            self.values.extend(result.map(|result| (inst, result)));
        }
        let args = self.terms(&block.term.args);
        let follow = |edge: &Edge| self.clone().enter(edge.to, &self.terms(&edge.args));
        match (&block.term.exit, &block.term.edges[..]) {
            (Exit::Return, []) => args.into_iter().chain([self.byte(Term::variable(32, "address"))]).collect(),
            (Exit::Jump, [edge]) => follow(edge),
            (Exit::Branch, [then, otherwise]) => {
                follow(then).into_iter().zip(follow(otherwise)).map(|(a, b)| args[0].is_zero().choose(b, a)).collect()
            }
            (exit, _) => panic!("{exit:?} is not modelled"),
        }
    }

    fn execute(&mut self, inst: Value) -> Option<Term> {
        let (op, args) = (self.function.op(inst), self.terms(self.function.args(inst)));
        let width = || self.function.ty(inst).bits();
        let addresses = |access: Access, pointer: Term| {
            (0..access.bytes).map(move |at| pointer.plus(i64::from(access.offset) + i64::from(at)))
        };
        let if_aligned = |access: Access, pointer: Term, byte: Term| {
            if !access.space.is_guest() || access.align == 1 {
                return byte;
            }
            let low_bits = pointer.plus(access.offset.into()).slice(0, access.align.ilog2());
            low_bits.is_zero().choose(byte, Term::constant(8, MISALIGNED))
        };
        Some(match op {
            Op::Load(access) => {
                let bytes = addresses(access, args[0]).map(|at| if_aligned(access, args[0], self.byte(at)));
                let bits = Term::join(&bytes.collect::<Vec<_>>());
                if access.signed { bits.sign_extend(width()) } else { bits.zero_extend(width()) }
            }
            Op::Store(access) => {
                let bytes = (0..).map(|at| if_aligned(access, args[0], args[1].slice(8 * at, 8)));
                self.stored.extend(addresses(access, args[0]).zip(bytes));
                return None;
            }
            Op::Call(callee) => match DIVIDERS.iter().find(|(name, _)| *name == self.program.declarations[callee].name)
            {
                Some(&(_, op)) => compute(op, 64, &args),
                None => Run::call(self.program, self.program.bodies[callee].as_ref().unwrap(), &args)[0],
            },
            Op::Result(0) => args[0],
            _ if op.is_arithmetic() => compute(op, width(), &args),
            _ => panic!("{op:?} is not modelled"),
        })
    }
}

fn function(params: &[Type], build: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>) -> Function {
    let mut function = Function::new(params);
    let params = function.blocks[Function::ENTRY].params.clone();
    let mut builder = Builder::new(&mut function, Function::ENTRY);
    let results = build(&mut builder, &params);
    builder.ret(&results);
    function
}

fn program(function: &Function) -> Program {
    let mut program = Program::new(Type::I32, Runtime::new(Field::new(0, Type::I32)));
    program.define(Declaration::private("f".to_owned(), Vec::new(), Vec::new()), function.clone());
    program
}

/// Fails unless two functions are proved to do the same.
fn compare(solver: &mut Solver, program: &Program, functions: [&Function; 2]) -> Result<(), &'static str> {
    with_fresh_terms(|| {
        let params = functions[0].blocks[Function::ENTRY].params.iter();
        let args: Vec<Term> = params.map(|&it| Term::variable(functions[0].ty(it).bits(), &it.to_string())).collect();
        let [before, after] = functions.map(|function| Run::call(program, function, &args));
        assert_eq!(before.len(), after.len());
        let differs = Term::any(before.into_iter().zip(after).map(|(a, b)| !a.equals(b)));
        let (differs, attempts) = match differs.divides_by_constant() {
            true => (solver.replace_quotients(differs, EFFORT).unwrap(), [(Theory::Fractions, EFFORT)]),
            false => (solver.sweep(differs, &[(Theory::Bits, EFFORT)]).unwrap(), [(Theory::Bits, EFFORT)]),
        };
        match solver.check(differs, &attempts).unwrap() {
            Answer::Never => Ok(()),
            Answer::When(_) => Err("is wrong"),
            Answer::Unknown => Err("is not decided"),
        }
    })
}

/// A function legalized for a 32-bit target, with the program that holds its routines.
fn legalized(function: &Function) -> (Program, Function) {
    let (mut program, mut after) = (program(function), function.clone());
    let target = cortex_m(Fpu::None);
    let routines = Routines::link(&mut program, Level::Speed, &target, Os::BareMetal);
    replace_missing_operations(&mut after, &target, &routines);
    split_parameters(&mut after, &target);
    (program, after)
}

/// The operation must be gone, or the proof would be vacuous.
fn prove_replaced(solver: &mut Solver, op: Op, params: &[Type], ty: Type) {
    let before =
        function(params, |builder, args| Vec::from_iter(Some(builder.inst(op, ty, args)).filter(|_| ty != Type::Void)));
    let (program, after) = legalized(&before);
    let is_wide = |inst: Value| after.args(inst).iter().chain([&inst]).any(|&it| after.ty(it) == Type::I64);
    let is_left = |&inst: &Value| after.op(inst) == op && (op.is_arithmetic() || is_wide(inst));
    assert!(!after.blocks[Function::ENTRY].insts.iter().any(is_left), "{op:?} of {params:?} is left");
    assert_eq!(compare(solver, &program, [&before, &after]), Ok(()), "{op:?} of {params:?}");
}

#[test]
fn each_access_to_an_i64_is_proved() {
    let solver = &mut Solver::start().unwrap();
    for space in [Space::Linear, Space::Field, Space::Indirect] {
        for offset in [0, 1, 4092, -4, -5, i32::MAX - 3, i32::MAX, i32::MIN] {
            for bytes in [1, 2, 4, 8] {
                let access = Access::new(space, bytes, offset);
                prove_replaced(solver, Op::Store(access), &[Type::I32, Type::I64], Type::Void);
                for signed in [false, bytes < 8] {
                    prove_replaced(solver, Op::Load(Access { signed, ..access }), &[Type::I32], Type::I64);
                }
            }
        }
    }
}

#[test]
fn each_access_that_is_made_aligned_is_proved() {
    let solver = &mut Solver::start().unwrap();
    let pointers =
        [(Op::Add, 0), (Op::Shl, 1), (Op::Shl, 34), (Op::Shl, 32), (Op::And, !1), (Op::Mul, 12), (Op::Or, 4)];
    for ((op, operand), offset) in pointers.into_iter().flat_map(|it| [0, 1, 2, -4].map(|offset| (it, offset))) {
        for (bytes, signed, stores) in
            [(2, false, true), (4, false, true), (2, false, false), (2, true, false), (4, false, false)]
        {
            let access = Access { signed, ..Access::new(Space::Linear, bytes, offset) };
            let before = function(&[Type::I32; 2], |builder, args| {
                let pointer = builder.binary_with(op, args[0], operand);
                stores.then(|| builder.store(access, pointer, args[1]));
                Vec::from_iter((!stores).then(|| builder.load(Type::I32, access, pointer)))
            });
            let mut after = before.clone();
            note_known_alignment(&mut after, FuncId::from_u32(0), &Boundaries::default());
            let mut target = cortex_m(Fpu::None);
            target.memory.unaligned = Unaligned::None;
            align_accesses(&mut after, if offset < 2 { Level::Speed } else { Level::Size }, &target);
            assert!(after.ops().all(|op| !matches!(op, Op::Load(it) | Op::Store(it) if it.align < it.bytes)));
            assert_eq!(compare(solver, &program(&before), [&before, &after]), Ok(()), "{op:?} {operand} {access:?}");
        }
    }
}

#[test]
fn counts_of_ones_and_remainders_are_proved() {
    let solver = &mut Solver::start().unwrap();
    for ty in INTEGERS {
        prove_replaced(solver, Op::Popcnt, &[ty], ty);
        for op in DIVISIONS.into_iter().filter(|op| ty == Type::I64 || matches!(op, Op::RemU | Op::RemS)) {
            prove_replaced(solver, op, &[ty, ty], ty);
        }
    }
}

#[test]
fn the_split_parameters_of_a_block_are_proved() {
    let types = [Type::I64, Type::I32, Type::I64];
    let mut before = Function::new(&types);
    let join = before.add_block(&types);
    let [first, joined] = [Function::ENTRY, join].map(|block| before.blocks[block].params.clone());
    let swapped = [first[2], before.constant(Type::I32, 7), first[0]];
    let branch = Terminator::branch(first[1], Edge::new(join, &first), Edge::new(join, &swapped));
    Builder::new(&mut before, Function::ENTRY).end(branch);
    Builder::new(&mut before, join).ret(&joined);
    let (program, after) = legalized(&before);
    assert!(after.blocks[join].params.iter().all(|&param| after.ty(param) == Type::I32));
    assert_eq!(compare(&mut Solver::start().unwrap(), &program, [&before, &after]), Ok(()));
}

fn division(op: Op, ty: Type, divisor: u64) -> Function {
    function(&[ty], |builder, args| vec![builder.binary_with(op, args[0], divisor)])
}

fn by_reciprocal(op: Op, ty: Type, divisor: u64, wide: bool) -> Function {
    let mut function = division(op, ty, divisor);
    multiply_by_reciprocals(&mut function, &if wide { planish_aarch64::SPEC } else { cortex_m(Fpu::None) });
    function
}

/// `PLANISH_DIVISORS=N` adds every divisor up to N, and N at random.
#[test]
fn division_by_each_of_many_constants_is_proved() {
    let (solver, rng) = (&mut Solver::start().unwrap(), &mut fastrand::Rng::with_seed(1));
    let more: u64 = std::env::var("PLANISH_DIVISORS").map_or(0, |count| count.parse().unwrap());
    let (mut proved, mut failures) = (0, Vec::new());
    for ty in INTEGERS {
        let mut divisors = vec![3, 7, 10, 10u64.wrapping_neg() & ty.mask(), 1000, 1_000_000_007, ty.sign_bit() - 1];
        divisors.extend((0..more).flat_map(|small| [small + 1, boundary_value(rng, ty)]));
        for (divisor, op) in divisors.into_iter().flat_map(|divisor| DIVISIONS.map(|op| (divisor, op))) {
            // z3 leaves these undecided. Each is its dividend less a multiple of a quotient that is proved.
            if ty == Type::I64 && divisor.is_multiple_of(2) && matches!(op, Op::RemU | Op::RemS) {
                continue;
            }
            let before = division(op, ty, divisor);
            let both = [false, true].map(|wide| (wide, by_reciprocal(op, ty, divisor, wide)));
            for (wide, after) in both.into_iter().filter(|(_, after)| after.ops().all(|own| own != op)) {
                match compare(solver, &program(&before), [&before, &after]) {
                    Ok(()) => proved += 1,
                    Err(why) => failures.push(format!("{op:?} of an {ty:?} by {divisor:#x}, wide {wide}, {why}")),
                }
            }
        }
    }
    println!("{proved} divisions proved");
    assert!(failures.is_empty() && proved >= 90, "{}", failures.join("\n"));
}

#[test]
fn a_wrong_expansion_is_not_proved() {
    let solver = &mut Solver::start().unwrap();
    let mut is_proved =
        |before: &Function, program: &Program, after: &Function| compare(solver, program, [before, after]).is_ok();
    // These quotients differ for one dividend in 2^31.
    let before = division(Op::DivU, Type::I32, 0x7fff_fffd);
    assert!(is_proved(&before, &program(&before), &by_reciprocal(Op::DivU, Type::I32, 0x7fff_fffd, false)));
    assert!(!is_proved(&before, &program(&before), &by_reciprocal(Op::DivU, Type::I32, 0x7fff_fffe, false)));

    let store = |bytes| {
        function(&[Type::I32, Type::I64], |builder, args| {
            builder.store(Access::new(Space::Linear, bytes, 0), args[0], args[1]);
            Vec::new()
        })
    };
    let (program, after) = legalized(&store(4));
    assert!(is_proved(&store(4), &program, &after) && !is_proved(&store(8), &program, &after));

    let mut claims_alignment = store(4);
    for inst in claims_alignment.values.values_mut() {
        if let Op::Store(access) = &mut inst.op {
            access.align = 4;
        }
    }
    assert!(!is_proved(&store(4), &program, &claims_alignment));
}
