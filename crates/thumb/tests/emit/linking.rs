//! Objects as linkers and readers see them.

use object::{Object, ObjectSection, ObjectSymbol};
use planish_ir::{DataContents, Linkage, Symbol};
use planish_object::{Error, write_elf};
use planish_thumb::inst::{Callee, Op};
use planish_thumb::regs::r;
use planish_thumb::{Cpu, FloatAbi};

use crate::module::{CPUS, Module, RETURN, block, code, label};
use crate::tools::Folder;

/// Has every section and every relocation.
fn sample(cpu: Cpu) -> Module {
    let mut module = Module { cpu, ..Module::new() };
    let host = module.declare("host", Linkage::Imported);
    let guest = module.add_data("guest", DataContents::Guest(vec![1, 2, 3]), 1);
    let state = module.add_data("state", DataContents::Reserved(16), 8);
    let address = |data| Op::Address { rd: r(0), symbol: Symbol::Data(data), offset: 0 };
    let call = Op::Call(Callee::Direct(host), Box::default());
    module.define_as("entry", Linkage::Exported, code![address(guest), address(state), call, Op::TailCall(host)]);
    module
}

const HOST: &str = "enum e { a } last; int entry(void); void host(void) {} int _start(void) { return entry(); }";

#[test]
fn both_linkers_take_each_core_with_both_compilers() {
    let folder = Folder::new();
    folder.write("host.c", HOST);
    let mut complaints = Vec::new();
    for (cpu, flags) in CPUS {
        folder.write("ours.o", sample(cpu).object());
        let (gcc, clang) = ("arm-none-eabi-gcc", "clang-19 --target=arm-none-eabi");
        for (compiler, sizes) in [(gcc, ""), (gcc, "-fno-short-enums -fshort-wchar"), (clang, "")] {
            folder.run(&format!("{compiler} {flags} {sizes} -c host.c"));
            // GNU ld warns if only some objects have `.note.GNU-stack`. Those of gcc and its libraries have none.
            let gnu = if compiler == clang { "arm-none-eabi-ld -z noexecstack" } else { "arm-none-eabi-ld" };
            for linker in [gnu, "ld.lld-19"] {
                for objects in ["ours.o host.o", "host.o ours.o"] {
                    let result = folder.attempt(&format!("{linker} --defsym=__aeabi_unwind_cpp_pr0=0 {objects}"));
                    complaints.extend(result.err().map(|text| format!("{compiler} {flags} {sizes}; {linker}: {text}")));
                }
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn linkers_refuse_the_wrong_float_abi() {
    let folder = Folder::new();
    folder.write("host.c", HOST);
    folder.run("arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -c host.c");
    folder.write("ours.o", sample(Cpu { float_abi: FloatAbi::SoftFp, ..CPUS[4].0 }).object());
    assert!(folder.attempt("arm-none-eabi-ld host.o ours.o").unwrap_err().contains("VFP register arguments"));
}

#[test]
fn attributes_are_those_of_gcc() {
    // What is the compiler's own affair, and what we do not use.
    let ours_differ =
        ["CPU_name", "wchar_t", "enum_size", "FP_exceptions", "optimization_goals", "16bit_format", "MVE_arch"];
    let folder = Folder::new();
    folder.write("host.c", HOST);
    let attributes = |object: &str| {
        let text = folder.run(&format!("arm-none-eabi-readelf -Ah {object}"));
        let lines = text.lines().filter(|line| line.contains("Tag_") || line.contains("Flags:"));
        lines.filter(|line| !ours_differ.iter().any(|tag| line.contains(tag))).collect::<Vec<_>>().join("\n")
    };
    for (cpu, flags) in CPUS {
        let output = sample(cpu).assemble(true).unwrap();
        folder.write("ours.o", write_elf(&output.image).unwrap());
        folder.write("listed.s", output.listing.unwrap());
        folder.run("arm-none-eabi-as listed.s -o listed.o");
        folder.run(&format!("arm-none-eabi-gcc {flags} -c host.c"));
        assert_eq!(attributes("ours.o"), attributes("host.o"), "{flags}");
        assert_eq!(attributes("listed.o"), attributes("host.o"), "{flags}");
    }
}

fn symbols(module: &Module) -> Vec<(String, u64, u64)> {
    let elf = module.object();
    let file = object::File::parse(&*elf).unwrap();
    file.symbols().map(|symbol| (symbol.name().unwrap().into(), symbol.address(), symbol.size())).collect()
}

#[test]
fn symbols_mark_code_and_data() {
    let mut module = Module::new();
    let table = Op::JumpTable { index: r(0), targets: vec![block(0)] };
    module.define("$d", code![RETURN]);
    module.define("", code![table, label(0), RETURN]);
    module.define("a\0b \"c\"\n", code![Op::Literal { rd: r(0), bits: 1 }, Op::Literal { rd: r(0), bits: 2 }, RETURN]);
    module.define("", code![RETURN]);
    let marks = [("$t", 0, 0), ("$d", 6, 0), ("$t", 8, 0), ("$d", 20, 0), ("$t", 28, 0)];
    let functions = [("_$d", 1, 2), ("_", 3, 8), ("ab \"c\"\n", 13, 16), ("_", 29, 2)];
    let expected: Vec<_> =
        marks.into_iter().chain(functions).map(|(name, at, size)| (name.to_owned(), at, size)).collect();
    assert_eq!(symbols(&module), expected);
    module.link();
}

#[test]
fn a_listing_survives_any_names() {
    let mut module = Module::new();
    let names = ["r0", "sp", "same", "same", "same.3", "1", ".L0_0", "é", "@"];
    let mut callees: Vec<_> = names.iter().map(|name| module.define(name, code![RETURN])).collect();
    callees
        .extend([module.declare("same", Linkage::Imported), module.define_as("lr", Linkage::Exported, code![RETURN])]);
    let calls =
        callees.into_iter().map(|callee| code![Op::Call(Callee::Direct(callee), Box::default()), Op::TailCall(callee)]);
    module.add(code![calls.collect::<Vec<_>>()]);
    module.link();
}

#[test]
fn only_data_and_imports_in_use_are_emitted() {
    let mut module = Module::new();
    let unused = module.declare("unused_import", Linkage::Imported);
    module.add_data("unused_table", DataContents::Functions(vec![Some(unused)]), 4);
    module.add_data("unused_state", DataContents::Reserved(4), 4);
    let exported = module.add_data("exported", DataContents::Guest(vec![1]), 1);
    module.program.data[exported].exported = true;
    module.define("f", code![RETURN]);
    assert_eq!(symbols(&module).iter().map(|(name, ..)| name).collect::<Vec<_>>(), ["$t", "f", "exported"]);
    let elf = module.object();
    let file = object::File::parse(&*elf).unwrap();
    assert!(file.section_by_name(".bss").is_none());
    assert_eq!(file.section_by_name(".text").unwrap().align(), 2);
}

#[test]
fn a_weak_function_gives_way() {
    let mut module = Module::new();
    let handler = module.define_as("handler", Linkage::Weak, code![RETURN]);
    module.define_as("_start", Linkage::Exported, code![Op::TailCall(handler)]);
    let folder = Folder::new();
    folder.write("ours.o", module.object());
    folder.write("host.c", "void handler(void) {}");
    folder.run(&format!("arm-none-eabi-gcc {} -c host.c", CPUS[0].1));
    folder.run("arm-none-eabi-ld -Ttext=0x1000 host.o ours.o");
    assert!(folder.run("arm-none-eabi-objdump -d a.out").contains("b.w\t1000 <handler>"));
}

#[test]
fn visible_names_must_be_usable() {
    let write = |names: &[&str]| {
        let mut module = Module::new();
        for name in names {
            module.define_as(name, Linkage::Exported, code![RETURN]);
        }
        write_elf(&module.assemble(false).unwrap().image)
    };
    assert!(matches!(write(&["a", "b", "a"]), Err(Error::DuplicateName(name)) if name == "a"));
    for name in ["", "$t", "a\0"] {
        assert!(matches!(write(&[name]), Err(Error::InvalidName(_))));
    }
}
