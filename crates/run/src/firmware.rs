//! Links one module into an image that boots on a board.

use std::fs;

use object::{Object, ObjectSymbol};
use planish::Target;
use planish_wasm::{Abi, Interface, ValueType};

use crate::build_dir::{BuildDir, IMAGE};
use crate::entry::{Call, refuse_imports};
use crate::hooks::{self, Host};
use crate::qemu::{Board, MemoryMap, start_sources};
use crate::{Entry, Error, Module, Program, Value};

/// What a Cortex-M pushes when it faults: 26 words with the FPU's, and one to align them. RISC-V needs only to align.
const EXCEPTION_FRAME_BYTES: u64 = 27 * 4;

const SEE_REPORT: &str = "`planish report` shows what takes the most";

/// A bootable ELF that instantiates the module, calls its entry and exits through semihosting.
/// The status is what the guest gives `proc_exit`, the entry's first result if that is an i32, 134 for a trap, and
/// otherwise 0. With no `map`, it is for the target's QEMU board.
pub fn firmware(module: &Module, target: Target, entry: Entry, map: Option<MemoryMap>) -> Result<Vec<u8>, Error> {
    refuse_imports(&module.interface, |import| import.is_built_in)?;
    let call = entry.call(module)?;
    let map = map.map_or_else(|| Board::for_target(target).map(|board| board.map), Ok)?;

    let build_dir = BuildDir::new(target, "firmware", None)?;
    build_dir.write("firmware-main.c", main_source(&module.interface, call, entry))?;
    build_dir.write_all(&[hooks::BOARD])?;
    build_dir.write("firmware-module.h", &module.artifacts.header)?;
    build_dir.write("firmware-module.o", &module.artifacts.code)?;
    build_dir.write("firmware.h", include_str!("../c/firmware.h"))?;
    build_dir.write_all(&start_sources(target))?;
    // Objects are named here, as gcc's temporary names would reach the image and differ each time.
    build_dir.compile_c(&["-Os", "-fstack-usage", "-c", "start.c", "firmware-main.c"])?;
    let own_frames = all_frames(&build_dir, "start.su")? + all_frames(&build_dir, "firmware-main.su")?;
    let stack = (u64::from(module.artifacts.stack_bytes) + own_frames + EXCEPTION_FRAME_BYTES).next_multiple_of(8);
    let link = |map: &MemoryMap, stack| -> Result<Vec<u8>, Error> {
        build_dir.link(map, stack, &["start.o", "firmware-main.o", "firmware-module.o"])?;
        Ok(fs::read(build_dir.path(IMAGE))?)
    };

    // Link once with unlimited memory and no stack, to measure everything else.
    let roomy = map.unlimited();
    let trial = link(&roomy, 0)?;
    let (flash, ram) = (address_of(&trial, "flash_end")?, address_of(&trial, "bss_end")?);
    let (flash, ram) = (flash - roomy.code.origin, ram - roomy.ram.origin + stack);
    if ram > map.ram.bytes {
        let instance = module.artifacts.instance_bytes;
        let parts = format!("the instance takes {instance}, and the native stack {stack}; {SEE_REPORT}");
        return Err(Error::DoesNotFit { region: "RAM", needed: ram, available: map.ram.bytes, parts });
    }
    if flash > map.code.bytes {
        let parts = SEE_REPORT.to_owned();
        return Err(Error::DoesNotFit { region: "flash", needed: flash, available: map.code.bytes, parts });
    }
    link(&map, stack)
}

/// The sum of the frames in a report of `-fstack-usage`. It bounds the stack of code that does not recurse.
fn all_frames(build_dir: &BuildDir, report: &str) -> Result<u64, Error> {
    let frame = |line: &str| {
        let bytes = line.split('\t').nth(1).and_then(|bytes| bytes.parse::<u64>().ok());
        bytes.ok_or_else(|| Error::Tool { tool: "gcc -fstack-usage", output: line.to_owned() })
    };
    fs::read_to_string(build_dir.path(report))?.lines().map(frame).sum()
}

fn address_of(image: &[u8], symbol: &str) -> Result<u64, Error> {
    let address = object::File::parse(image).ok().and_then(|image| Some(image.symbol_by_name(symbol)?.address()));
    address.ok_or_else(|| Error::Tool { tool: "the linker", output: format!("the image lacks the symbol {symbol}") })
}

fn main_source(interface: &Interface, call: Option<Call>, entry: Entry) -> String {
    let name = &interface.name;
    let (declaration, handler, instance) = match interface.abi {
        Abi::Instance => (format!("static {name}_instance instance;"), "", "&instance"),
        Abi::Direct => (String::new(), "void planish_trap_handler(planish_trap trap) { exit_by_trap(trap); }", ""),
    };
    let exit_status = match interface.wasi.iter().any(|wasi| wasi.exit_status.is_some()) {
        true => format!("#define PLANISH_EXIT_STATUS {name}_exit_status({instance})\n"),
        false => String::new(),
    };
    let program = Program { arguments: entry.program_arguments(name), environment: Vec::new() };
    let hooks = hooks::definitions(interface, &program, Host::Firmware);
    let call = call.map_or(String::new(), |call| statement(interface, &call));
    format!(
        "#include \"firmware-module.h\"\n{declaration}\n{exit_status}#include \"firmware.h\"\n{handler}\n{hooks}\n\
         int main(void) {{\n    int status = 0;\n    check({name}_init({instance}));\n{call}    return status;\n}}\n"
    )
}

fn statement(interface: &Interface, call: &Call) -> String {
    let results = &call.ty.results;
    let locals: String = results.iter().enumerate().map(|(index, ty)| format!("{} r{index}; ", ty.c_type())).collect();
    let arguments = call.arguments.iter().copied().map(literal);
    let pointers = (0..results.len()).map(|index| format!("&r{index}"));
    let function = &interface.exports[call.export].c_name;
    let invocation = |arguments: Vec<String>| format!("{function}({})", arguments.join(", "));
    let invocation = match (interface.abi, interface.abi.split_results(call.ty).0) {
        (Abi::Instance, _) => {
            format!(
                "check({})",
                invocation(["&instance".to_owned()].into_iter().chain(arguments).chain(pointers).collect())
            )
        }
        (Abi::Direct, Some(_)) => format!("r0 = {}", invocation(arguments.collect())),
        (Abi::Direct, None) => invocation(arguments.chain(pointers).collect()),
    };
    let status = if results.first() == Some(&ValueType::I32) { " status = r0;" } else { "" };
    format!("    {{ {locals}{invocation};{status} }}\n")
}

/// A float is written by its bits, since C has no literal for most NaNs.
fn literal(value: Value) -> String {
    let (ty, low, high) = (value.ty().c_type(), value.to_bits() as u64, value.to_bits() >> 64);
    format!("((union {{ uint64_t bits[2]; {ty} value; }}){{{{{low:#x}u, {high:#x}u}}}}).value")
}
