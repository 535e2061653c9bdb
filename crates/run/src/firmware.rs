//! Links one module into an image that boots on its target's board.

use std::fs;

use planish::Target;
use planish_wasm::{Abi, Interface, ValueType};

use crate::entry::{Call, refuse_imports};
use crate::qemu::{Board, START_SOURCES};
use crate::workshop::{IMAGE, Workshop};
use crate::{Entry, Error, Module, Value};

/// For `main`, with the most arguments and results that a function can have, and for reporting a trap.
const SPARE_STACK_BYTES: u64 = 20 << 10;

/// A bootable ELF that instantiates the module, calls its entry and exits through semihosting.
/// The status is the entry's first result if that is an i32, 134 for a trap, and otherwise 0.
pub fn firmware(module: &Module, target: Target, entry: Entry) -> Result<Vec<u8>, Error> {
    refuse_imports(&module.interface, |_| false)?;
    let calls = entry.calls(module)?;
    let board = Board::for_target(target)?;
    let stack_bytes = u64::from(module.artifacts.stack_bytes) + SPARE_STACK_BYTES;
    let needed = stack_bytes + u64::from(module.artifacts.instance_bytes);
    if needed > board.ram_bytes {
        return Err(Error::NoRam { needed, board: board.name, available: board.ram_bytes });
    }

    let workshop = Workshop::new(target, "firmware", None)?;
    workshop.write("firmware-main.c", main_source(&module.interface, &calls))?;
    workshop.write("firmware-module.h", &module.artifacts.header)?;
    workshop.write("firmware-module.o", &module.artifacts.code)?;
    workshop.write("firmware.h", include_str!("../c/firmware.h"))?;
    workshop.write_all(&START_SOURCES)?;
    // Objects are named here, as gcc's temporary names would reach the image and differ each time.
    workshop.gcc(&["-Os", "-c", "start.c", "firmware-main.c"])?;
    workshop.link(&board, stack_bytes, &["start.o", "firmware-main.o", "firmware-module.o"])?;
    Ok(fs::read(workshop.path(IMAGE))?)
}

fn main_source(interface: &Interface, calls: &[Call]) -> String {
    let name = &interface.name;
    let (state, instance) = match interface.abi {
        Abi::Instance => (format!("static {name}_instance instance;"), "&instance"),
        Abi::Direct => ("void planish_trap_handler(planish_trap trap) { exit_by_trap(trap); }".to_owned(), ""),
    };
    let calls: String = calls.iter().map(|call| statement(interface, call)).collect();
    format!(
        "#include \"firmware-module.h\"\n#include \"firmware.h\"\n\n{state}\n\nint main(void) {{\n    int status = 0;\n    \
         check({name}_init({instance}));\n{calls}    return status;\n}}\n"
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

/// Goes through the bits, as C has no literal for most NaNs.
fn literal(value: Value) -> String {
    let (ty, low, high) = (value.ty().c_type(), value.to_bits() as u64, value.to_bits() >> 64);
    format!("((union {{ uint64_t bits[2]; {ty} value; }}){{{{{low:#x}u, {high:#x}u}}}}).value")
}
