//! The outside programs that judge our code.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSection};
use planish_object::{Image, write_elf};

fn call(folder: &Path, words: &str) -> String {
    let (program, arguments) = words.split_once(' ').unwrap();
    let done = Command::new(program).args(arguments.split(' ')).current_dir(folder).output();
    let done = done.unwrap_or_else(|cause| panic!("cannot start {program}: {cause}"));
    let errors: String = String::from_utf8_lossy(&done.stderr).chars().take(2000).collect();
    assert!(done.status.success(), "{words}: {}\n{errors}", done.status);
    String::from_utf8(done.stdout).unwrap()
}

pub fn text_of(elf: &[u8]) -> Vec<u8> {
    object::File::parse(elf).unwrap().section_by_name(".text").unwrap().data().unwrap().to_vec()
}

/// The code that llvm-mc makes of `source`.
pub fn assemble(source: &str) -> Vec<u8> {
    assemble_with("llvm-mc-19 -triple=aarch64-linux-gnu -filetype=obj", source)
}

/// A listing is for the GNU assembler: llvm-mc pads code with `nop` whatever it is told.
pub fn assemble_listing(source: &str) -> Vec<u8> {
    assemble_with("aarch64-linux-gnu-as", source)
}

fn assemble_with(assembler: &str, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), source).unwrap();
    call(folder.path(), &format!("{assembler} code.s -o code.o"));
    text_of(&fs::read(folder.path().join("code.o")).unwrap())
}

/// Links the image with a C program, runs that, and returns what it prints.
pub fn run(image: &Image, main: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.o"), write_elf(image).unwrap()).unwrap();
    fs::write(folder.path().join("main.c"), format!("#include <stdio.h>\n{main}")).unwrap();
    call(folder.path(), "aarch64-linux-gnu-gcc -static-pie -Wl,--fatal-warnings main.c code.o -o main");
    call(folder.path(), "qemu-aarch64 -cpu cortex-a53 -s 64M main")
}
