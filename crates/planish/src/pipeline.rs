//! From SSA to the bytes of the output.

use planish_debug::{Source, demangle};
use planish_header::StackBytes;
use planish_ir::Program;
use planish_mach::stack::StackUse;
use planish_object::Alias;
use planish_opt::{Census, Level, Machine};
use planish_thumb::Fpu;
use planish_wasm::Interface;

use crate::details::{self, Locator, Usage};
use crate::record::Recorder;
use crate::target::BackEnd;
use crate::{Error, FloatAbi, OptLevel, Options, Output, text};

/// The stack that is allowed for the functions of the C library that an object calls on Linux. Asking for a
/// thread's stack takes the most, as it may be the thread's first use of `malloc`.
const LIBC_STACK_BYTES: u32 = 4096;

pub(crate) struct Compiled {
    pub bytes: Vec<u8>,
    pub header: String,
    pub stack: StackBytes,
    pub usage: Option<Usage>,
    pub locator: Option<Locator>,
}

/// `binary` is `input` in the binary format.
pub(crate) fn run(
    mut program: Program,
    interface: &Interface,
    options: &Options,
    input: &[u8],
    binary: &[u8],
) -> Result<Compiled, Error> {
    program.progress = options.progress.clone().unwrap_or_default();
    program.progress.stage(8, 1).step();
    program.source_functions.0.iter_mut().for_each(|(_, name)| *name = demangle(name));
    let recorder = Recorder::new(&program, interface, options);
    let mut census = options.measures_usage.then(|| Census::of_checks(program.functions().map(|(_, body)| body)));

    let machine = machine(options);
    let level = match options.opt_level {
        OptLevel::None => Level::None,
        OptLevel::Speed => Level::Speed,
        OptLevel::Size => Level::Size,
    };
    let assumptions = planish_opt::optimize(&mut program, level, machine, options.stack_limit);
    if let Some(census) = &mut census {
        program.functions().for_each(|(_, body)| census.find_survivors(body));
    }
    planish_opt::lower_traps(&mut program, machine);
    planish_ir::verify(&program)
        .map_err(|error| Error::BackEnd { function: error.place, cause: error.rule.to_owned() })?;
    let ir = (options.output == Output::Ir).then(|| program.to_string());

    let compiled = run_back_end(&mut program, options)?;
    let usage = census.map(|census| Usage::new(&program, interface, options, &compiled, &census));
    let planish_mach::Compiled { mut image, listing, stack, traces } = compiled;
    let record = match options.target.back_end() {
        BackEnd::Thumb(cpu) => Some(recorder.finish(&program, &assumptions, cpu, &image)),
        BackEnd::Aarch64 | BackEnd::X64 => None,
    };
    let stack = stack_bytes(&stack, options);
    let hard_float = (!options.target.is_linux()).then(|| options.target.float_abi() == FloatAbi::Hard);
    let header = planish_header::write(interface, stack, hard_float);
    let aliases: Vec<Alias> = header.aliases.into_iter().map(|(of, name)| Alias { name, of }).collect();
    image.add_aliases(&aliases);
    let mut sections = Vec::new();
    if options.target.is_linux() {
        // The cleanup is reached by a jump from any depth, so nothing can say where its caller's frame is.
        let traces = traces.iter().filter(|trace| Some(trace.id) != program.trap_cleanup);
        sections.push(planish_debug::eh_frame(traces, &image.machine).map_err(Error::from_debug)?);
    }
    let listing = listing.map(|text| text + &planish_object::end_of_listing(&image.machine, &aliases, &sections));
    let map = options.locates_traps().then(|| details::code_map(&mut program, interface, traces));
    let bytes = match ir.or(listing) {
        Some(text) => text.into_bytes(),
        None => {
            if let Some(map) = map.as_ref().filter(|_| options.debug) {
                let mut source =
                    Source::new(binary, text::lines(input, &options.source_path), true).map_err(Error::from_debug)?;
                sections
                    .extend(map.dwarf(&options.source_path, &image.machine, &mut source).map_err(Error::from_debug)?);
            }
            let written = planish_object::write_elf_with(&image, record.as_ref(), &sections);
            written.map_err(|error| Error::TooLarge { message: error.to_string() })?
        }
    };
    Ok(Compiled {
        bytes,
        header: header.text,
        stack,
        usage,
        locator: map.map(|map| Locator::new(map, &image, options)),
    })
}

fn stack_bytes(stack: &StackUse, options: &Options) -> StackBytes {
    let allowance = if options.target.is_linux() { LIBC_STACK_BYTES } else { 0 };
    StackBytes {
        most: stack.most.saturating_add(allowance),
        without_reentry: stack.without_reentry.saturating_add(allowance),
    }
}

fn run_back_end(program: &mut Program, options: &Options) -> Result<planish_mach::Compiled, Error> {
    let back_end = options.target.back_end();
    let options = planish_mach::Options {
        optimize: options.opt_level != OptLevel::None,
        for_size: options.opt_level == OptLevel::Size,
        stack_limit: options.stack_limit,
        shares_code: !options.locates_traps(),
        reserves_platform_register: options.fixed_r9,
        listing: options.output == Output::Assembly,
        traces: options.locates_traps() || options.target.is_linux(),
    };
    match back_end {
        BackEnd::Thumb(cpu) => planish_thumb::compile(program, &cpu, options).map_err(failure),
        BackEnd::Aarch64 => planish_aarch64::compile(program, options).map_err(failure),
        BackEnd::X64 => planish_x64::compile(program, options).map_err(failure),
    }
}

fn machine(options: &Options) -> Machine {
    let wide = Machine { wide: true, single: true, double: true, rounds: true, ..Machine::default() };
    let machine = match options.target.back_end() {
        BackEnd::Thumb(cpu) => Machine {
            single: cpu.fpu != Fpu::None,
            double: cpu.fpu == Fpu::V5Double,
            rounds: cpu.fpu >= Fpu::V5Single,
            charges: true,
            zero_divisor_may_fault: true,
            ..Machine::default()
        },
        BackEnd::Aarch64 => Machine { extremes: true, stores_tear: true, extends_indices: true, ..wide },
        BackEnd::X64 => Machine { extremes: true, remainder: true, division_faults: true, ..wide },
    };
    Machine { halves: machine.single && !options.keep_software_halves, ..machine }
}

fn failure<Cause: ToString>(error: planish_mach::Error<Cause>) -> Error {
    Error::BackEnd { function: error.function, cause: error.cause.to_string() }
}
