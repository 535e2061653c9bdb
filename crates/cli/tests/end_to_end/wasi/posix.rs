//! The programs of `tests/wasi/posix`, whose oracle is the same C run natively.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::process::{Command, Stdio};

use crate::support::{Folder, PLANISH, is_host, run};

const INPUT: &[u8] = b"hello, world";

/// A folder with the program as `native` and `app.wasm`.
fn build(source: &str) -> Folder {
    let folder = Folder::new();
    folder.copy("tests/wasi/posix/show.h", "show.h");
    folder.copy(&format!("tests/wasi/posix/{source}"), "app.c");
    folder.run("clang-19", "-Wall -Wextra app.c -o native").has_no_warning();
    folder.run("clang-19", "--target=wasm32-wasi -Wall -Wextra app.c -o app.wasm").has_no_warning();
    folder
}

/// What a program that succeeds reports. The command is dropped, and with it our copies of the program's streams.
fn report(mut command: Command) -> String {
    let report = run(&mut command).exits(0).stderr.clone();
    assert!(report.lines().count() >= 2, "{command:?} reported {report:?}");
    report
}

#[track_caller]
fn assert_same(native: &str, ours: &str, way: &str) {
    let (native, ours) = (Vec::from_iter(native.lines()), Vec::from_iter(ours.lines()));
    if let Some(line) = (0..native.len().max(ours.len())).find(|&line| native.get(line) != ours.get(line)) {
        let before = native[line.saturating_sub(5)..line].join("\n");
        panic!("{way}: after\n{before}\nnative: {:?}\nours: {:?}", native.get(line), ours.get(line));
    }
}

/// Compares the reports, and the trees that the programs leave.
fn compare_in_folders(source: &str) {
    let folder = build(source);
    let outcome = |name: &str, mut command: Command| {
        // Nothing stops the native program from climbing, so it starts deeper than it can climb.
        let work = folder.path(&format!("{name}/{}", "deep/".repeat(44)));
        fs::create_dir_all(&work).unwrap();
        run(folder.command("mkfifo", "fifo").current_dir(&work)).exits(0);
        command.current_dir(&work);
        let report = report(command);
        let tree = run(folder.command("find", ". -printf %p,%y,%m,%n,%l\\n").current_dir(&work));
        let mut tree = Vec::from_iter(tree.exits(0).stdout.lines());
        tree.sort();
        report + &tree.join("\n")
    };
    let mut ours = folder.command(PLANISH, "run -O0 --dir .");
    ours.arg(folder.path("app.wasm"));
    assert_same(&outcome("theirs", Command::new(folder.path("native"))), &outcome("ours", ours), source);
}

#[test]
fn files_behave_as_native_ones() {
    compare_in_folders("files.c");
}

#[test]
fn folders_behave_as_native_ones() {
    compare_in_folders("folders.c");
}

#[test]
fn random_paths_lead_where_native_ones_do() {
    compare_in_folders("paths.c");
}

fn rest(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    format!("left: {}\n", bytes.escape_ascii())
}

/// Runs a case of `streams.c` on the streams that it expects. Gives its report, and what it left in them.
fn use_streams(folder: &Folder, mut command: Command, case: &str) -> String {
    command.arg(case);
    let mut run_on = |input: Stdio, output: Stdio| {
        command.stdin(input).stdout(output);
        report(std::mem::replace(&mut command, Command::new("")))
    };
    let device = |path| Stdio::from(File::options().write(true).open(path).unwrap());
    let ((input, mut feed), (drain, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    match case {
        "pipes" | "nonblocking" | "clocks" => {
            feed.write_all(INPUT).unwrap();
            let report = run_on(input.try_clone().unwrap().into(), output.into());
            drop(feed);
            report + &rest(input) + &rest(drain)
        }
        "closed" => {
            drop((feed, drain));
            run_on(input.into(), output.into())
        }
        "files" => {
            folder.write("input", INPUT);
            let input = File::open(folder.path("input")).unwrap();
            run_on(input.try_clone().unwrap().into(), device("/dev/null")) + &rest(input)
        }
        "failing" => run_on(File::open(folder.path(".")).unwrap().into(), device("/dev/full")),
        "terminal" => run_on(device("/dev/ptmx"), device("/dev/null")),
        "sockets" => {
            let scratch = Folder::new();
            let listener = UnixListener::bind(scratch.path("socket")).unwrap();
            let clients = [(); 2].map(|()| UnixStream::connect(scratch.path("socket")).unwrap());
            let (ours, theirs) = UnixDatagram::pair().unwrap();
            for mut client in &clients {
                client.write_all(INPUT).unwrap();
                ours.send(INPUT).unwrap();
            }
            let report = run_on(OwnedFd::from(listener).into(), OwnedFd::from(theirs).into());
            report + &clients.map(rest).concat() + &ours.recv(&mut [0; 9000]).unwrap().to_string()
        }
        _ => unreachable!("{case}"),
    }
}

#[test]
fn streams_and_clocks_behave_as_native_ones() {
    let folder = build("streams.c");
    // An emulator's streams are all pipes, and a board can neither poll them nor tell why they fail.
    let cases = ["pipes", "clocks", "nonblocking", "closed", "failing", "files", "terminal", "sockets"];
    for target in ["x86_64-linux", "x86_64-linux --wasi", "aarch64-linux", "cortex-m4f"] {
        let count = if is_host(target) {
            cases.len()
        } else if target.contains("linux") {
            5
        } else {
            2
        };
        for case in &cases[..count] {
            let native = use_streams(&folder, Command::new(folder.path("native")), case);
            let ours = folder.command(PLANISH, &format!("run app.wasm -O0 -t {target} --memory 1M --timeout 60 --"));
            assert_same(&native, &use_streams(&folder, ours, case), &format!("{case} on {target}"));
        }
    }
}

#[test]
fn a_read_only_folder_behaves_as_a_read_only_mount() {
    let folder = build("read_only.c");
    folder.write("work/kept/file", "text");
    fs::create_dir(folder.path("work/kept/folder")).unwrap();
    symlink("file", folder.path("work/kept/link")).unwrap();
    let state = || folder.run("find", "work/kept -printf %p,%s,%n,%T@,%C@\\n").exits(0).stdout.clone();
    let accessed = || fs::metadata(folder.path("work/kept/file")).unwrap().accessed().unwrap();
    let before = (state(), accessed());
    folder.planish("run app.wasm -O0 --dir work::. --dir work/kept::kept:ro").has_no_warning();
    assert_eq!((state(), accessed()), before);
}
