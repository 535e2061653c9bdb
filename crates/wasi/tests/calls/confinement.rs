//! The guest reaches only what it was given.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::guest::*;

/// Each call that takes the path. With `follow`, only those that follow a link at its end.
fn calls_on(guest: &mut Guest, path: &str, follow: bool) -> Vec<(&'static str, Vec<u64>)> {
    let ([at, length], [file, file_length]) = (guest.place(path), guest.place("file"));
    let ([new, new_length], lookup) = (guest.place("new"), u64::from(follow));
    let mut calls = vec![
        ("path_open", vec![WORK, lookup, at, length, 0, READ, 0, 0, RESULT]),
        ("path_filestat_get", vec![WORK, lookup, at, length, BUFFER]),
        ("path_filestat_set_times", vec![WORK, lookup, at, length, 1, 1, 5]),
        ("path_link", vec![WORK, lookup, at, length, WORK, new, new_length]),
        ("path_open", vec![WORK, lookup, at, length, 9, WRITE, 0, 0, RESULT]),
    ];
    if !follow {
        calls.extend([
            ("path_open", vec![WORK, 0, at, length, 5, WRITE, 0, 0, RESULT]),
            ("path_create_directory", vec![WORK, at, length]),
            ("path_link", vec![WORK, 0, file, file_length, WORK, at, length]),
            ("path_readlink", vec![WORK, at, length, BUFFER, 100, RESULT]),
            ("path_remove_directory", vec![WORK, at, length]),
            ("path_rename", vec![WORK, at, length, WORK, new, new_length]),
            ("path_rename", vec![WORK, file, file_length, WORK, at, length]),
            ("path_symlink", vec![file, file_length, WORK, at, length]),
            ("path_unlink_file", vec![WORK, at, length]),
        ]);
    }
    calls
}

#[test]
fn no_path_leads_outside() {
    let mut guest = Guest::new();
    let (before, absolute) = (guest.protected_state(), guest.path("outside/file").display().to_string());
    let through = ["..", "../", "./..", "folder/../..", "../work/file", "relative/file", "absolute/.", &absolute];
    let to_links = ["relative", "absolute", "dangling"];
    for (path, follow) in through.map(|path| (path, false)).into_iter().chain(to_links.map(|path| (path, true))) {
        for (name, arguments) in calls_on(&mut guest, path, follow) {
            assert_eq!(guest.call(name, &arguments), PERM, "{name} of {path}");
        }
    }
    // A slash after a link makes the kernel follow it, whatever the flags say.
    for path in ["relative/", "absolute//", "dangling/"] {
        for (name, arguments) in [false, true].map(|follow| calls_on(&mut guest, path, follow)).concat() {
            assert_ne!(guest.call(name, &arguments), 0, "{name} of {path}");
        }
    }
    let folder = guest.open(WORK, "folder", 0, READ).unwrap();
    assert_eq!(guest.open(folder, "../file", 0, READ), Err(PERM));
    assert_eq!(guest.open(KEPT, "../file", 0, READ), Err(PERM));
    assert_eq!(guest.open(WORK, "file\0/../..", 0, READ), Err(INVAL));
    let ([target, target_length], [new, new_length]) = (guest.place(&absolute), guest.place("new"));
    assert_eq!(guest.call("path_symlink", &[target, target_length, WORK, new, new_length]), PERM);
    assert_eq!(guest.protected_state(), before);
}

#[test]
fn a_tree_that_changes_during_a_walk_does_not_lead_outside() {
    let mut guest = Guest::new();
    fs::create_dir_all(guest.path("work/above/moving/inner")).unwrap();
    fs::create_dir_all(guest.path("outside/moving/inner")).unwrap();
    let swaps = [["work/folder", "work/relative"], ["work/above/moving", "outside/moving"]];
    let (swaps, is_done) = (swaps.map(|pair| pair.map(|path| guest.path(path))), AtomicBool::new(false));
    let mut contents = std::collections::BTreeSet::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for [one, other] in swaps.iter().cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for path in ["folder/file", "above/moving/inner/../../file"].repeat(10_000) {
            if let Ok(fd) = guest.open(WORK, path, 0, READ) {
                let count = guest.transfer("fd_read", fd, 100).unwrap_or(0) as usize;
                contents.insert(String::from_utf8_lossy(&guest.memory[BUFFER as usize..][..count]).into_owned());
                guest.call("fd_close", &[fd]);
            }
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert!(contents.contains("work/above") && !contents.contains("outside"), "{contents:?}");
}

#[test]
fn a_read_only_folder_stays_at_its_path_and_gives_no_right_to_write() {
    let mut guest = Guest::new();
    let ([above, above_length], [new, new_length]) = (guest.place("above"), guest.place("new"));
    assert_eq!(guest.call("path_rename", &[WORK, above, above_length, WORK, new, new_length]), BUSY);
    assert_eq!(guest.open(KEPT, "file", 0, u64::MAX), Err(ROFS));
    let fd = guest.open(KEPT, "file", 0, READ).unwrap();
    assert_eq!(guest.call("fd_fdstat_set_rights", &[fd, READ | WRITE, 0]), NOTCAPABLE);
    assert_eq!(guest.call("fd_renumber", &[KEPT, WORK]), 0);
    assert_eq!(guest.open(WORK, "file", 0, WRITE), Err(ROFS));
}

#[test]
fn an_input_grants_neither_a_folder_nor_a_change_of_times() {
    let other = Guest::new();
    let mut guest = Guest::with_input(File::open(other.path("outside")).unwrap());
    assert_eq!(guest.open(0, "file", 0, READ), Err(NOTCAPABLE));
    assert_eq!(guest.call("fd_readdir", &[0, BUFFER, 100, 0, RESULT]), NOTCAPABLE);
    assert_eq!(guest.call("fd_filestat_set_times", &[0, 1, 1, 5]), ROFS);
}
