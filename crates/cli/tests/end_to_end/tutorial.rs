//! Follows docs/tutorial.md, which also builds and runs the Rust examples.
//!
//! A fenced block that opens with a comment is the file that the comment names. In a `console` block, each line after
//! `$ ` is run, and must print what follows it, where `...` stands for any text. It must fail if, and only if, it
//! shows an error or a trap.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use planish_bench::cache::{Cache, empty_folder};
use planish_bench::rust_toolchain::Toolchain;

use crate::support::{Folder, PLANISH, repository, run};

/// What cargo builds stays here from one run to the next.
fn kept(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("examples").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// A checkout with its own copy of the examples, so that building them leaves nothing in the real one.
fn checkout() -> PathBuf {
    let checkout = kept("checkout");
    empty_folder(&checkout).unwrap();
    for shared in ["Cargo.toml", "README.md", "cmake", "crates"] {
        symlink(repository(shared), checkout.join(shared)).unwrap();
    }
    let mut copy = Command::new("tar");
    copy.args(["-cf", "examples.tar", "--exclude=target", "--exclude=build", "--exclude=Cargo.lock", "-C"]);
    run(copy.arg(repository("")).arg("examples").current_dir(&checkout)).exits(0);
    run(Command::new("tar").args(["-xmf", "examples.tar"]).current_dir(&checkout)).exits(0);
    // The build script's compiler gets the versions that the rest of the tests have.
    fs::copy(repository("Cargo.lock"), checkout.join("examples/rust-firmware/Cargo.lock")).unwrap();
    symlink(kept("firmware-target"), checkout.join("examples/rust-firmware/target")).unwrap();
    symlink(kept("guest-target"), checkout.join("examples/rust-guest/target")).unwrap();
    checkout
}

fn shell(checkout: &Path, command: &str) -> Command {
    let mut shell = Command::new("timeout");
    let path = format!("{}:{}", Path::new(PLANISH).parent().unwrap().display(), env::var("PATH").unwrap());
    shell.args(["900", "bash", "-c"]).env("PATH", path).env("CHECKOUT", checkout).env_remove("CARGO_TARGET_DIR");
    let toolchain = Toolchain::get().unwrap();
    if !toolchain.has_targets {
        toolchain.build_libraries_in(&mut shell, &Cache::of_user().unwrap()).unwrap();
        // Only this guest has `std`, which the firmware's target lacks.
        if command.contains("json/Cargo.toml") {
            shell.env("CARGO_UNSTABLE_BUILD_STD", "std,panic_abort");
        }
    }
    shell.arg(format!("exec 2>&1; {command}"));
    shell
}

fn matches(shown: &str, printed: &str) -> bool {
    let Some((before, after)) = shown.split_once("...") else { return shown == printed };
    let Some(rest) = printed.strip_prefix(before) else { return false };
    (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|rest| matches(after, rest))
}

#[test]
fn the_tutorial_is_true() {
    let (folder, checkout) = (Folder::new(), checkout());
    // The two guests share one build of `core`.
    symlink(kept("guest-target"), folder.path("target")).unwrap();
    fs::create_dir(folder.path("json")).unwrap();
    symlink(kept("json-target"), folder.path("json/target")).unwrap();
    let page = fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language != "console" {
            let comment = text.lines().next().unwrap();
            folder.write(comment.split(' ').nth(1).expect("a block names its file"), text);
            continue;
        }
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let step = step.replace("\\\n", "");
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            let ran = run(shell(&checkout, command).current_dir(folder.path("")));
            ran.check(matches(shown.trim_end(), ran.stdout.trim_end()), &format!("the output\n{shown}\n"));
            let failures = [("error: ", 1), ("trap: ", 134)];
            ran.exits(failures.iter().find(|(start, _)| shown.starts_with(start)).map_or(0, |&(_, status)| status));
            commands += 1;
        }
    }
    assert_eq!(commands, page.lines().filter(|line| line.starts_with("$ ")).count());
    assert!(page.contains("examples/rust-firmware && cargo run"), "nothing else runs that example");
}
