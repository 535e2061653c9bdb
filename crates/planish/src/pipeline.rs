//! From SSA to the bytes of the output.

use planish_ir::Program;
use planish_opt::{Level, Machine};
use planish_thumb::Fpu;

use crate::{Error, OptLevel, Options, Output};

pub(crate) struct Compiled {
    pub bytes: Vec<u8>,
    pub stack_bytes: u32,
    pub stack_bytes_without_reentry: u32,
}

pub(crate) fn run(mut program: Program, options: &Options, output: Output) -> Result<Compiled, Error> {
    let cpu = options.target.cpu();
    let level = match options.opt_level {
        OptLevel::None => Level::None,
        OptLevel::Speed => Level::Speed,
        OptLevel::Size => Level::Size,
    };
    let machine = Machine {
        single: cpu.fpu != Fpu::None,
        double: cpu.fpu == Fpu::V5Double,
        rounds: cpu.fpu >= Fpu::V5Single,
        ..Machine::default()
    };
    planish_opt::optimize(&mut program, level, machine, options.stack_limit);
    planish_ir::verify(&program)
        .map_err(|error| Error::BackEnd { function: error.place, cause: error.rule.to_owned() })?;
    let ir = (output == Output::Ir).then(|| program.to_string());

    let back_end = planish_mach::Options {
        optimize: level != Level::None,
        for_size: level == Level::Size,
        stack_limit: options.stack_limit,
        listing: output == Output::Assembly,
    };
    let compiled = planish_thumb::compile(&mut program, &cpu, back_end)
        .map_err(|error| Error::BackEnd { function: error.function, cause: error.cause.to_string() })?;
    let bytes = match ir.or(compiled.listing) {
        Some(text) => text.into_bytes(),
        None => planish_object::write_elf(&compiled.image)
            .map_err(|error| Error::TooLarge { message: error.to_string() })?,
    };
    Ok(Compiled {
        bytes,
        stack_bytes: compiled.stack_bytes,
        stack_bytes_without_reentry: compiled.stack_bytes_without_reentry,
    })
}
