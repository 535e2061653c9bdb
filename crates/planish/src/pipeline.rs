//! From a module to the bytes of the output.

use std::collections::BTreeSet;

use planish_debug::{CodeSection, Source, demangle};
use planish_header::StackBytes;
use planish_ir::{FuncId, PassInfo};
use planish_mach::stack::StackUse;
use planish_object::Alias;
use planish_opt::{Level, Outcome, PassError, Settings};
use planish_wasm::{Config, Translation};

use crate::isolation;
use crate::isolation::draft::Compiled;
use crate::isolation::prove::{Uncertified, certify, certify_linked, confirm};
use crate::record::Recorder;
use crate::runtime::Needs;
use crate::tooling::{self, Compilation, Extras, Locator, Usage, details};
use crate::{
    Abi, Artifacts, Bounds, Error, FloatAbi, HostOptions, OptLevel, Options, Output, Target, TrapStack, hooks, image,
    text,
};

/// The stack that is allowed for the functions of the C library that an object calls on Linux. Asking for a
/// thread's stack takes the most, as it may be the thread's first use of `malloc`.
const LIBC_STACK_BYTES: u32 = 4096;

/// The front end, as a pass.
const TRANSLATE: PassInfo = PassInfo::required("translate");
/// The search for a certificate of isolation, and its check.
const CERTIFY: PassInfo = PassInfo::required("certify");
const CHECK: PassInfo = PassInfo::required("check");

/// What a warning or an error says if either fails.
pub const UNCERTIFIED: &str = "isolation could not be proved";

/// Each run of a pass, in order.
pub(crate) fn passes(target: Target, level: OptLevel) -> Vec<PassInfo> {
    let (back_end, options) = (target.back_end(), Options::new(target).opt_level(level));
    let machine_passes = back_end.passes(back_end_options(&options, level, false));
    [
        vec![TRANSLATE],
        planish_opt::passes(optimizer_level(level), &back_end.spec()),
        machine_passes,
        vec![CERTIFY, CHECK],
    ]
    .concat()
}

/// How often more functions are made to keep their checks, before the whole module is compiled without optimization.
const CAUTIOUS_ATTEMPTS: usize = 3;

/// The functions that keep all their checks, since their optimized code could not be certified.
#[derive(Default)]
struct Caution {
    functions: BTreeSet<FuncId>,
    covers_all: bool,
}

/// Why an attempt has given no object.
enum Setback {
    Error(Error),
    Uncertified(Vec<Uncertified>),
    /// A sparse instance must leave so many bytes for the frames of a suspended call.
    NeedsRoom(u32),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Setback {
        Setback::Error(error.into())
    }
}

/// [`crate::compile`], with what the tools need.
pub fn compile(input: &[u8], options: &Options, extras: Extras) -> Result<Compilation, Error> {
    options.check()?;
    let (binary, mut caution, mut warnings) = (tooling::to_binary(input)?, Caution::default(), Vec::new());
    let (mut config, mut attempts) = (front_end_config(options, extras), 0);
    loop {
        let failures = match attempt(input, &binary, options, &config, extras, &caution) {
            Ok(mut compilation) => {
                compilation.artifacts.warnings.append(&mut warnings);
                return Ok(compilation);
            }
            Err(Setback::Error(error)) => return Err(error),
            Err(Setback::Uncertified(failures)) => failures,
            Err(Setback::NeedsRoom(bytes)) => {
                config.frames_room = bytes;
                continue;
            }
        };
        attempts += 1;
        let was_last = caution.covers_all;
        for Uncertified { id, name, cause } in failures {
            if was_last {
                return Err(Error::BackEnd { function: name, cause: format!("{UNCERTIFIED}: {cause}") });
            }
            let is_new = id.is_some_and(|id| caution.functions.insert(id)) && attempts < CAUTIOUS_ATTEMPTS;
            let remedy = if is_new { "it keeps all its checks" } else { "the module is not optimized" };
            warnings.push(format!(
                "in function {name:?}, {UNCERTIFIED}, so {remedy}; this is a fault in planish ({cause})"
            ));
            caution.covers_all |= !is_new;
        }
    }
}

fn attempt(
    input: &[u8],
    binary: &[u8],
    options: &Options,
    config: &Config,
    extras: Extras,
    caution: &Caution,
) -> Result<Compilation, Setback> {
    let (control, back_end) = (&options.passes, options.target.back_end());
    let level = match options.opt_level {
        _ if caution.covers_all => OptLevel::None,
        // A profile marks the functions that are for size.
        OptLevel::Size if options.profile.is_some() => OptLevel::Speed,
        level => level,
    };
    control.restart_progress();
    let translated = control.timed(TRANSLATE.name, || planish_wasm::translate(binary, config));
    let Translation { mut program, mut interface, sandbox, routines } =
        translated.map_err(|error| Error::from_front_end(error, input))?;
    if let Some(description) = &options.host {
        let host = image::describe(description, &HostOptions::new(options.target));
        image::check_against_host(&interface, &host.map_err(|error| Error::Host(error.into()))?)?;
    }
    for (_, body) in program.bodies.iter_mut().filter(|(id, _)| caution.covers_all || caution.functions.contains(id)) {
        body.iter_mut().for_each(|body| (body.keeps_checks, body.is_never_inlined) = (true, true));
    }
    program.source_functions.0.iter_mut().for_each(|(_, name)| *name = demangle(name));
    control.phase(8, 1).step();
    control.print_after(TRANSLATE.name, None, || program.to_string());
    let refused = |PassError { pass, error }| Error::BackEnd {
        function: error.place,
        cause: format!("after {pass}, {}", error.rule),
    };
    if control.verifies_each {
        planish_ir::verify(&program).map_err(|error| refused(PassError { pass: TRANSLATE.name, error }))?;
    }

    let recorder = Recorder::new(&program, &interface, tooling::flags(options, extras));
    let takes_census = extras.measures_usage;
    let settings =
        Settings { level: optimizer_level(level), target: &config.target, os: config.os, takes_census, control };
    let Outcome { assumptions, census } = planish_opt::optimize(&mut program, settings).map_err(refused)?;
    planish_ir::verify(&program).map_err(|error| refused(PassError { pass: "the optimizer", error }))?;
    let ir = (options.output == Output::Ir).then(|| program.to_string());

    let runtime = Needs::find(&mut program, &routines, options.target);
    let mut compiled = back_end
        .compile(&mut program, back_end_options(options, level, config.locates_traps), control)
        .map_err(|error| Error::BackEnd { function: error.function, cause: error.cause.to_string() })?;
    let frames = compiled.stack.suspended.saturating_sub(compiled.outline.catch_bytes).next_multiple_of(8);
    if config.sparse.is_some() && frames > config.frames_room {
        return Err(Setback::NeedsRoom(frames));
    }
    interface.add_room_for_frames(frames).map_err(|error| Error::from_front_end(error, input))?;
    runtime.merge_into(&mut compiled.output);
    hooks::bind_defaults(&interface, &mut compiled.output);
    let stack = stack_bytes(&compiled.stack, options.target);
    let usage = census.map(|census| Usage::new(&program, &interface, &compiled, stack, &census));
    let planish_mach::Output { mut image, listing, traces, places } = compiled.output;
    let record = back_end
        .cortex_m()
        .filter(|cpu| !cpu.architecture.is_thumb1())
        .map(|cpu| recorder.finish(&program, &assumptions, cpu, &image));

    let hard_float = back_end.cortex_m().map(|_| options.target.float_abi() == FloatAbi::Hard);
    let header = planish_header::write(&interface, stack, hard_float);
    let aliases: Vec<Alias> = header.aliases.into_iter().map(|(of, name)| Alias { name, of }).collect();
    image.add_aliases(&aliases);
    let (mut sections, mut certificate) = (Vec::new(), None);
    if options.bounds != Bounds::None {
        let (program, interface, sandbox, routines, assumptions) =
            (&program, &interface, &sandbox, &routines, &assumptions);
        let (outline, places, stack_bytes) = (&compiled.outline, &places[..], compiled.stack.most);
        let compiled = Compiled { program, interface, sandbox, routines, assumptions, outline, places, stack_bytes };
        control.phase(0, 0);
        if options.output == Output::Image {
            let artifacts = loadable(&compiled, &image, options)?;
            return Ok(Compilation { artifacts, interface: interface.clone(), usage, locator: None });
        }
        certificate = Some(control.timed(CERTIFY.name, || certify(&compiled, &image)).map_err(Setback::Uncertified)?);
    }
    if options.target.is_linux() {
        // The trap cleanup is reached by a jump from any depth, so it can have no unwind information.
        let traces = traces.iter().filter(|trace| Some(trace.id) != program.runtime.traps.cleanup);
        let code = [vec![CodeSection { name: ".text", traces: traces.collect() }], runtime.code_sections()].concat();
        sections.push(planish_debug::eh_frame(&code, &image.machine).map_err(Error::from_debug)?);
    }
    let listing = listing.map(|text| text + &planish_object::end_of_listing(&image.machine, &aliases, &sections));
    let map = config.locates_traps.then(|| details::code_map(&mut program, &interface, traces));
    let text = ir.or(listing);
    if let Some(map) = map.as_ref().filter(|_| options.debug && text.is_none()) {
        let mut source =
            Source::new(binary, text::lines(input, &options.source_path), true).map_err(Error::from_debug)?;
        let dwarf = map.dwarf(&options.source_path, &image.machine, &mut source, &runtime.code_sections());
        sections.extend(dwarf.map_err(Error::from_debug)?);
    }
    let record = record.map(|record| record.to_bytes());
    let dropped = [(planish_object::record::SECTION, &record), (isolation::SECTION, &certificate)];
    let dropped = Vec::from_iter(dropped.into_iter().filter_map(|(name, bytes)| Some((name, bytes.as_deref()?))));
    let object = planish_object::write_elf_with(&image, &dropped, &sections);
    let object = object.map_err(|error| Error::TooLarge { message: error.to_string() })?;
    if certificate.is_some() {
        control.timed(CHECK.name, || confirm(&object, &places)).map_err(Setback::Uncertified)?;
    }
    let code = text.map_or(object, String::into_bytes);
    control.phase(100, 1).step();
    let artifacts = Artifacts {
        code,
        header: header.text,
        notes: interface.notes.clone(),
        warnings: interface.warnings.clone(),
        stack_bytes: stack.most,
        instance_bytes: interface.instance_bytes,
    };
    Ok(Compilation { artifacts, interface, usage, locator: map.map(|map| Locator::new(map, &image, options)) })
}

/// The code is linked before it is certified, so what is proved is what runs.
fn loadable(compiled: &Compiled, object: &planish_object::Image, options: &Options) -> Result<Artifacts, Setback> {
    let (control, interface) = (&options.passes, compiled.interface);
    let linked = image::Linked::new(object, image::port::Core::of(options.target)?)?;
    let certificate = control.timed(CERTIFY.name, || certify_linked(compiled, object, &linked));
    let certificate = certificate.map_err(Setback::Uncertified)?;
    let write = |options: &Options| image::write(object, &linked, &certificate, interface, options);
    let (header, code) = write(options)?;
    let certified = if options.certificate { None } else { Some(write(&options.clone().certificate(true))?.1) };
    let checked = control.timed(CHECK.name, || confirm(certified.as_ref().unwrap_or(&code), compiled.places));
    checked.map_err(Setback::Uncertified)?;
    control.phase(100, 1).step();
    Ok(Artifacts {
        code,
        header: String::new(),
        notes: interface.notes.clone(),
        warnings: interface.warnings.clone(),
        stack_bytes: header.stack,
        instance_bytes: header.ram,
    })
}

fn stack_bytes(stack: &StackUse, target: Target) -> StackBytes {
    let allowance = if target.is_linux() { LIBC_STACK_BYTES } else { 0 };
    StackBytes {
        most: stack.most.saturating_add(allowance),
        without_reentry: stack.without_reentry.saturating_add(allowance),
    }
}

fn front_end_config(options: &Options, extras: Extras) -> Config {
    let (back_end, locates_traps) = (options.target.back_end(), extras.locates_traps || options.debug);
    Config {
        name: options.name.clone(),
        target: back_end.spec(),
        os: back_end.os(),
        abi: match options.abi {
            Abi::Instance => planish_wasm::Abi::Instance,
            Abi::Direct => planish_wasm::Abi::Direct,
        },
        bounds: match options.bounds {
            Bounds::Checked => planish_wasm::Bounds::Checked,
            Bounds::Guard => planish_wasm::Bounds::Guard,
            Bounds::None => planish_wasm::Bounds::None,
        },
        trap_stack: match options.trap_stack {
            TrapStack::Restore => planish_wasm::TrapStack::Restore,
            TrapStack::Keep => planish_wasm::TrapStack::Keep,
        },
        memory: options.memory,
        table: options.table,
        exnrefs: options.exnrefs,
        stack_limit: options.stack_limit,
        guest_stack: options.guest_stack,
        sparse: options.sparse,
        fuel: options.fuel,
        suspends: options.suspend,
        frames_room: 0,
        wasi: options.wasi,
        links: options.links.clone(),
        is_linkable: options.linkable,
        instruments: options.instrument,
        profile: options.profile.clone(),
        origins: locates_traps || extras.measures_usage || options.output == Output::Assembly,
        locates_traps,
        explains_cut_stack: extras.locates_traps && options.bounds != Bounds::None,
        advises: extras.measures_usage,
        features: options.features.0,
        boxed_calls: extras.boxed_calls,
        is_loadable: options.output == Output::Image,
    }
}

fn optimizer_level(level: OptLevel) -> Level {
    match level {
        OptLevel::None => Level::None,
        OptLevel::Speed => Level::Speed,
        OptLevel::Size => Level::Size,
    }
}

fn back_end_options(options: &Options, level: OptLevel, locates_traps: bool) -> planish_mach::Options {
    planish_mach::Options {
        optimize: level != OptLevel::None,
        for_size: level == OptLevel::Size,
        is_counted: false,
        shares_code: !locates_traps,
        reserves_platform_register: options.fixed_r9,
        listing: options.output == Output::Assembly,
        traces: locates_traps || options.target.is_linux(),
    }
}
