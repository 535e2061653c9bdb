//! From SSA to the bytes of the output.

use planish_ir::Program;
use planish_opt::{Level, Machine};
use planish_thumb::Fpu;
use planish_wasm::Interface;

use crate::record::Recorder;
use crate::target::BackEnd;
use crate::{Error, OptLevel, Options, Output};

pub(crate) struct Compiled {
    pub bytes: Vec<u8>,
    pub stack_bytes: u32,
    pub stack_bytes_without_reentry: u32,
}

pub(crate) fn run(
    mut program: Program,
    interface: &Interface,
    options: &Options,
    output: Output,
) -> Result<Compiled, Error> {
    program.progress = options.progress.clone().unwrap_or_default();
    program.progress.stage(8, 1).step();
    let back_end = options.target.back_end();
    let level = match options.opt_level {
        OptLevel::None => Level::None,
        OptLevel::Speed => Level::Speed,
        OptLevel::Size => Level::Size,
    };
    let machine = machine(back_end);
    let has_fpu = machine.single;
    let recorder = Recorder::new(&program, interface, options);
    let assumptions = planish_opt::optimize(
        &mut program,
        level,
        Machine { halves: has_fpu && !options.keep_software_halves, ..machine },
        options.stack_limit,
    );
    planish_ir::verify(&program)
        .map_err(|error| Error::BackEnd { function: error.place, cause: error.rule.to_owned() })?;
    let ir = (output == Output::Ir).then(|| program.to_string());

    let options = planish_mach::Options {
        optimize: level != Level::None,
        for_size: level == Level::Size,
        stack_limit: options.stack_limit,
        listing: output == Output::Assembly,
    };
    let compiled = match back_end {
        BackEnd::Thumb(cpu) => planish_thumb::compile(&mut program, &cpu, options).map_err(failure),
        BackEnd::Aarch64 => planish_aarch64::compile(&mut program, options).map_err(failure),
        // x86-64-v3.
        BackEnd::X64 => planish_x64::compile(&mut program, options).map_err(failure),
    }?;
    let record = || match back_end {
        BackEnd::Thumb(cpu) => Some(recorder.finish(&program, &assumptions, cpu, &compiled.image)),
        BackEnd::Aarch64 | BackEnd::X64 => None,
    };
    let bytes = match ir.or(compiled.listing) {
        Some(text) => text.into_bytes(),
        None => planish_object::write_elf_with(&compiled.image, record().as_ref())
            .map_err(|error| Error::TooLarge { message: error.to_string() })?,
    };
    Ok(Compiled {
        bytes,
        stack_bytes: compiled.stack_bytes,
        stack_bytes_without_reentry: compiled.stack_bytes_without_reentry,
    })
}

fn machine(back_end: BackEnd) -> Machine {
    let wide = Machine { wide: true, single: true, double: true, rounds: true, ..Machine::default() };
    match back_end {
        BackEnd::Thumb(cpu) => Machine {
            single: cpu.fpu != Fpu::None,
            double: cpu.fpu == Fpu::V5Double,
            rounds: cpu.fpu >= Fpu::V5Single,
            ..Machine::default()
        },
        BackEnd::Aarch64 => Machine { extremes: true, stores_tear: true, extends_indices: true, ..wide },
        BackEnd::X64 => Machine { extremes: true, remainder: true, division_faults: true, ..wide },
    }
}

fn failure<Cause: ToString>(error: planish_mach::Error<Cause>) -> Error {
    Error::BackEnd { function: error.function, cause: error.cause.to_string() }
}
