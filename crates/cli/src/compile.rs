//! `planish compile`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use object::{Object, ObjectSection, SectionKind};
use planish::{Artifacts, Features, Options, Output, SigningKey, Target};
use planish_run::{Entry, MemoryMap, Module, Region};

use crate::flags::Code;
use crate::passes::PassReport;
use crate::size::size;
use crate::terminal::tell;
use crate::{UsageError, files, print_remarks, progress, provenance};

const EXAMPLES: &str = "\
Examples:
  planish compile app.wasm --target cortex-m4f                 Write app.o and app.h
  planish compile app.wasm -t cortex-m3 -Os --memory 24K -o build/app.o
  planish compile app.wat -t cortex-m4f --emit asm -o -        Print the machine code
  planish compile app.wasm -t cortex-m4f --emit image --host plugin.wat --sign key.pem
  planish compile app.wasm -t cortex-m4f --emit firmware       Write app.elf, which boots on QEMU
  planish compile app.wasm -t cortex-m4f --emit firmware --flash 0x08000000:512K --ram 0x20000000:128K";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// The output, or - for standard output; an object's header lies beside it [default: the input's stem, here]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The prefix of every symbol [default: the input's stem]
    #[arg(long)]
    name: Option<String>,
    /// What to write
    #[arg(long, value_name = "KIND", default_value = "obj")]
    emit: Emit,
    /// Refuse an image that the firmware of this description would; see `planish host`
    #[arg(long, value_name = "FILE")]
    host: Option<PathBuf>,
    /// Sign an image with this Ed25519 or P-256 private key, in PEM
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// Put an image's certificate of isolation in it, for `planish check` or the device [default]
    #[arg(long, overrides_with = "no_certificate")]
    certificate: bool,
    /// Leave that out, to save flash
    #[arg(long)]
    no_certificate: bool,
    /// The export that a firmware calls [default: _start or main]
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// The arguments of that export, or without --invoke those of a WASI program
    #[arg(last = true)]
    arguments: Vec<String>,
    /// The flash of a firmware's board, such as 0x08000000:512K [default: that of the target's QEMU board]
    #[arg(long, value_name = "ORIGIN:SIZE", value_parser = region, requires = "ram")]
    flash: Option<Region>,
    /// The RAM of that board, such as 0x20000000:128K
    #[arg(long, value_name = "ORIGIN:SIZE", value_parser = region, requires = "flash")]
    ram: Option<Region>,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    pass_report: PassReport,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Emit {
    /// An ELF object (.o) and its C header (.h)
    Obj,
    /// The machine code as text (.s)
    Asm,
    /// The optimized SSA form as text (.ir)
    Ir,
    /// What a firmware loads while it runs (.pli)
    Image,
    /// An ELF that boots on a board (.elf); needs arm-none-eabi-gcc, or for RISC-V clang-19 and lld-19
    Firmware,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { input, emit, .. } = &arguments;
    let entry = Entry { name: arguments.invoke.as_deref(), arguments: &arguments.arguments };
    let has_entry = entry.name.is_some() || !entry.arguments.is_empty();
    ensure!(*emit == Emit::Firmware || !has_entry, UsageError("--invoke and its arguments are for --emit firmware"));
    let map = arguments.flash.zip(arguments.ram).map(|(flash, ram)| MemoryMap::new(flash, ram)).transpose()?;
    ensure!(*emit == Emit::Firmware || map.is_none(), UsageError("--flash and --ram are for --emit firmware"));
    ensure!(
        *emit != Emit::Firmware || !arguments.code.instrument,
        UsageError(
            "--emit firmware has no way to hand out a profile; use `planish run --save-profile`, or link the object"
        )
    );
    let has_image_flag =
        arguments.host.is_some() || arguments.sign.is_some() || arguments.certificate || arguments.no_certificate;
    ensure!(
        *emit == Emit::Image || !has_image_flag,
        UsageError("--host, --sign, --certificate and --no-certificate are for --emit image")
    );

    let (extension, form, is_ours): (_, _, fn(&[u8]) -> bool) = match emit {
        Emit::Obj => ("o", Output::Object, provenance::is_object),
        Emit::Asm => ("s", Output::Assembly, provenance::is_assembly),
        Emit::Ir => ("ir", Output::Ir, provenance::is_ir),
        Emit::Image => ("pli", Output::Image, planish_image::Image::has_magic),
        Emit::Firmware => ("elf", Output::Object, provenance::is_firmware),
    };
    let name = arguments.name.clone().unwrap_or_else(|| planish::tooling::default_name(input));
    let options =
        arguments.code.options(Features::default())?.name(name).output(form).source_path(input.display().to_string());
    let target = options.target();
    ensure!(
        *emit != Emit::Firmware || !target.is_linux(),
        UsageError("--emit firmware needs a microcontroller as its --target")
    );
    let stem = Path::new(input.file_stem().unwrap_or_default());
    let output = arguments.output.clone().unwrap_or_else(|| stem.with_added_extension(extension));
    let header = (*emit == Emit::Obj).then(|| output.with_extension("h"));
    ensure!(header.as_ref() != Some(&output), UsageError("the object cannot end in .h, which is for its header"));
    let inputs = [&arguments.code.use_profile, &arguments.host, &arguments.sign];
    let is_input = |path: &PathBuf| inputs.into_iter().flatten().chain([input]).any(|it| files::is_same(it, path));
    ensure!(!header.iter().chain([&output]).any(is_input), UsageError("the output would replace the input"));
    ensure!(form != Output::Object || !files::is_terminal(&output), UsageError("an ELF file is not for a terminal"));
    ensure!(form != Output::Image || !files::is_terminal(&output), UsageError("an image is not for a terminal"));

    let module = files::read(input)?;
    let options = arguments.host.as_deref().map(files::read).transpose()?.into_iter().fold(options, Options::host);
    let options = arguments.sign.as_deref().map(signing_key).transpose()?.into_iter().fold(options, Options::sign);
    let options = options.certificate(!arguments.no_certificate);
    if !files::is_stream(&output) {
        header.iter().try_for_each(|header| provenance::check(header, provenance::is_header))?;
        if arguments.output.is_none() {
            provenance::check(&output, is_ours)?;
        }
    }
    // Make this thread a worker. If it only waited, it would still hold an allocator heap of its own.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let build = |options| match emit {
        Emit::Firmware => firmware(&module, options, entry, map),
        Emit::Obj | Emit::Asm | Emit::Ir | Emit::Image => planish::compile(&module, &options).map_err(Into::into),
    };
    let built = arguments.pass_report.around(options, |options| progress::with_bar(module.len(), options, build));
    let artifacts = built.with_context(|| input.display().to_string())?;
    let summary = summary(&artifacts, target, *emit)?;

    if files::is_stream(&output) {
        files::write_to_stream(&output, &artifacts.code)?;
    } else {
        let header = header.as_deref().map(|path| (path, artifacts.header.as_bytes()));
        files::write_all(&header.into_iter().chain([(&*output, &*artifacts.code)]).collect::<Vec<_>>())?;
    }
    print_remarks(&artifacts);
    tell(format_args!("{}: {summary}", output.display()));
    Ok(ExitCode::SUCCESS)
}

fn signing_key(path: &Path) -> Result<SigningKey> {
    SigningKey::from_pem(files::read(path)?).with_context(|| format!("cannot sign with {}", path.display()))
}

fn region(text: &str) -> Result<Region, String> {
    let (origin, bytes) = text.split_once(':').ok_or("expected an origin and a size, such as 0x20000000:128K")?;
    Ok(Region { origin: size::<u32>(origin)?.into(), bytes: size::<u32>(bytes)?.into() })
}

/// The module's artifacts, with the image as their code.
fn firmware(input: &[u8], options: Options, entry: Entry, map: Option<MemoryMap>) -> Result<Artifacts> {
    let needs_alignment = map.is_some_and(|map| map.faults_on_unaligned_access());
    let options = if needs_alignment { options.strict_align(true) } else { options };
    let target = options.target();
    let module = Module::compile(input, options.wasi(true))?;
    let image = planish_run::firmware(&module, target, entry, map)?;
    let mut artifacts = module.artifacts;
    artifacts.code = image;
    Ok(artifacts)
}

fn summary(artifacts: &Artifacts, target: Target, emit: Emit) -> Result<String> {
    let ram = format!("{} bytes of RAM for each instance", artifacts.instance_bytes);
    let (ram, code) =
        if target.is_linux() { (ram + " besides its linear memory", "code and data") } else { (ram, "flash") };
    let stack = format!("at most {} bytes of stack", artifacts.stack_bytes);
    let bytes_in = |kinds: &[SectionKind]| {
        let elf = object::File::parse(&*artifacts.code).context("the compiler made an ELF file that cannot be read")?;
        anyhow::Ok(elf.sections().filter(|it| kinds.contains(&it.kind())).map(|it| it.size()).sum::<u64>())
    };
    let flash = || bytes_in(&[SectionKind::Text, SectionKind::ReadOnlyData, SectionKind::Data]);
    Ok(match emit {
        Emit::Obj => format!("{} bytes of {code}, {ram}, {stack}", flash()?),
        Emit::Firmware => {
            let all_ram = bytes_in(&[SectionKind::Data, SectionKind::UninitializedData])?;
            format!("{} bytes of {code}, {ram}, {stack}; {all_ram} bytes of RAM in all", flash()?)
        }
        Emit::Image => {
            let info = planish::inspect(&artifacts.code)?;
            let certificate =
                (info.certificate_bytes > 0).then(|| format!(" with {} of certificate", info.certificate_bytes));
            let more = (info.stack_bytes > info.stack_bytes_no_reentry)
                .then(|| format!(" ({} if imports call back in)", info.stack_bytes));
            let stack = format!("at most {} bytes of stack{}", info.stack_bytes_no_reentry, more.unwrap_or_default());
            format!("{} bytes of {code}{}, {ram}, {stack}", info.bytes, certificate.unwrap_or_default())
        }
        Emit::Asm => format!("{ram}, {stack}"),
        Emit::Ir => ram,
    })
}
