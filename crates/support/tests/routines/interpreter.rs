//! Interprets the SSA of a routine. It knows only operations that need no routine themselves.

use planish_ir::{Exit, Field, FuncId, Function, Op, Program, Runtime, Type, Value};
use planish_support::{Linked, Routine, link};

use crate::engine::Engine;

pub struct Interpreter {
    program: Program,
    id: FuncId,
    memory: Vec<u8>,
}

impl Engine for Interpreter {
    fn new(routine: Routine) -> Interpreter {
        let mut program = Program::new(Type::I32, Runtime::new(Field::new(0, Type::I32)));
        let id = link(&mut program, &mut Linked::default(), &[routine])[0];
        Interpreter { program, id, memory: vec![0; 1 << 16] }
    }

    fn call(&mut self, args: &[u64]) -> u64 {
        run(&self.program, &mut self.memory, self.id, args.to_vec())
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.memory
    }
}

fn run(program: &Program, memory: &mut [u8], id: FuncId, mut passed: Vec<u64>) -> u64 {
    let function = program.bodies[id].as_ref().unwrap();
    let mut values = vec![0; function.values.len()];
    let slot = |value: Value| value.as_u32() as usize;
    let read = |values: &[u64], args: &[Value]| -> Vec<u64> {
        args.iter().map(|&arg| function.as_constant(arg).unwrap_or(values[slot(arg)])).collect()
    };
    let mut block = &function.blocks[Function::ENTRY];
    loop {
        for (&param, &bits) in block.params.iter().zip(&passed) {
            values[slot(param)] = bits;
        }
        for &inst in &block.insts {
            let args = read(&values, function.args(inst));
            let range = |access: planish_ir::Access| {
                let start = (args[0] as u32).wrapping_add_signed(access.offset) as usize;
                start..start + usize::from(access.bytes)
            };
            values[slot(inst)] = match function.op(inst) {
                Op::Call(callee) => run(program, memory, callee, args),
                Op::Result(0) => args[0],
                Op::Load(access) => memory[range(access)].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)),
                Op::Store(access) => {
                    memory[range(access)].copy_from_slice(&args[1].to_le_bytes()[..usize::from(access.bytes)]);
                    0
                }
                op => arithmetic(op, function.ty(function.args(inst)[0]), &args) & function.ty(inst).mask(),
            };
        }
        let args = read(&values, &block.term.args);
        let edge = match &block.term.exit {
            Exit::Jump => &block.term.edges[0],
            Exit::Branch => &block.term.edges[usize::from(args[0] == 0)],
            Exit::Return => return args.iter().sum(),
            exit => panic!("a routine must not end a block with {exit:?}"),
        };
        (block, passed) = (&function.blocks[edge.to], read(&values, &edge.args));
    }
}

/// `ty` is the type of the first argument.
fn arithmetic(op: Op, ty: Type, args: &[u64]) -> u64 {
    match (op, ty, args) {
        (Op::Add, _, &[a, b]) => a.wrapping_add(b),
        (Op::Sub, _, &[a, b]) => a.wrapping_sub(b),
        (Op::Mul | Op::MulWideU, _, &[a, b]) => a.wrapping_mul(b),
        (Op::DivS, Type::I32, &[a, b]) => (ty.signed(a) / ty.signed(b)) as u64,
        (Op::DivU, Type::I32, &[a, b]) => a / b,
        (Op::RemU, Type::I32, &[a, b]) => a % b,
        (Op::And, _, &[a, b]) => a & b,
        (Op::Or, _, &[a, b]) => a | b,
        (Op::Xor, _, &[a, b]) => a ^ b,
        (Op::Shl, _, &[a, b]) => a << (b as u32 % ty.bits()),
        (Op::ShrS, _, &[a, b]) => (ty.signed(a) >> (b as u32 % ty.bits())) as u64,
        (Op::ShrU, _, &[a, b]) => a >> (b as u32 % ty.bits()),
        (Op::ShlSat, _, &[a, b]) => a << (b as u8).min(32),
        (Op::ShrSatU, _, &[a, b]) => a >> (b as u8).min(32),
        (Op::Clz, Type::I32, &[a]) => (a as u32).leading_zeros().into(),
        (Op::ExtendS, _, &[a]) => ty.signed(a) as u64,
        (Op::ExtendU | Op::Low, _, &[a]) => a,
        (Op::High, _, &[a]) => a >> 32,
        (Op::Pair, _, &[low, high]) => high << 32 | low,
        (Op::Eq, _, &[a, b]) => (a == b).into(),
        (Op::Ne, _, &[a, b]) => (a != b).into(),
        (Op::LtS, _, &[a, b]) => (ty.signed(a) < ty.signed(b)).into(),
        (Op::LeS, _, &[a, b]) => (ty.signed(a) <= ty.signed(b)).into(),
        (Op::LtU, _, &[a, b]) => (a < b).into(),
        (Op::LeU, _, &[a, b]) => (a <= b).into(),
        (Op::Select, _, &[0, _, otherwise]) => otherwise,
        (Op::Select, _, &[_, then, _]) => then,
        _ => panic!("a routine must not use {op:?} on {ty:?}"),
    }
}
