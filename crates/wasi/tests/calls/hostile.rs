//! Any arguments at all.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;

use fastrand::Rng;
use planish_wasi::Stop;

use crate::guest::*;

/// What each argument is: a descriptor, a small number, an address, a 64-bit number, or the pair for a path or for a
/// list of buffers.
const FUNCTIONS: &str = "args_get:aa args_sizes_get:aa clock_res_get:na clock_time_get:nwa environ_get:aa
    environ_sizes_get:aa fd_advise:dwwn fd_allocate:dww fd_close:d fd_datasync:d fd_fdstat_get:da fd_fdstat_set_flags:dn
    fd_fdstat_set_rights:dww fd_filestat_get:da fd_filestat_set_size:dw fd_filestat_set_times:dwwn fd_pread:dlwa
    fd_prestat_dir_name:daa fd_prestat_get:da fd_pwrite:dlwa fd_read:dla fd_readdir:daawa fd_renumber:dd fd_seek:dwna
    fd_sync:d fd_tell:da fd_write:dla path_create_directory:dp path_filestat_get:dnpa path_filestat_set_times:dnpwwn
    path_link:dnpdp path_open:dnpnwwna path_readlink:dpaaa path_remove_directory:dp path_rename:dpdp path_symlink:pdp
    path_unlink_file:dp poll_oneoff:aana proc_exit:n proc_raise:n random_get:aa sched_yield: sock_accept:dna
    sock_recv:dlnaa sock_send:dlna sock_shutdown:dn";

const NAMES: [&str; 14] =
    ["..", "..", ".", "", "file", "file", "folder", "above", "kept", "new", "relative", "absolute", "dangling", "into"];

fn functions() -> Vec<(&'static str, &'static str)> {
    FUNCTIONS.split_whitespace().map(|function| function.split_once(':').unwrap()).collect()
}

fn address(random: &mut Rng) -> u64 {
    [random.u64(..2000), random.u64(..200), 65536 - random.u64(..70), 0xffff_ffff - random.u64(..70)][random.usize(..4)]
}

fn arguments(guest: &mut Guest, kinds: &str, random: &mut Rng) -> Vec<u64> {
    let mut arguments = Vec::new();
    for kind in kinds.chars() {
        let is_wild = random.u8(..12) == 0;
        match kind {
            'p' | 'l' if is_wild => arguments.extend([address(random), address(random)]),
            'd' | 'n' if is_wild => arguments.push(random.u64(..)),
            'd' => arguments.push([WORK, WORK, KEPT, random.u64(..8), random.u64(..8)][random.usize(..5)]),
            'n' => arguments.push([0, 1, random.u64(..16)][random.usize(..3)]),
            'a' => arguments.push(address(random)),
            // A file's size is either small, or more than any disk would try to allocate.
            'w' => arguments.push([0, READ, WRITE, random.u64(..999), random.u64(1 << 62..)][random.usize(..5)]),
            'p' => {
                let names =
                    Vec::from_iter((0..[1, 1, 2, 4][random.usize(..4)]).map(|_| NAMES[random.usize(..NAMES.len())]));
                let start = ["", "", "above/kept/"][random.usize(..3)];
                let plain = ["file", "new"].get(random.usize(..6));
                let path = format!("{start}{}", plain.map_or(names.join("/"), |name| name.to_string()));
                arguments.extend(guest.place(path.trim_start_matches('/')));
            }
            'l' => {
                let buffers = Vec::from_iter((0..random.u8(..3)).map(|_| address(random) | address(random) << 32));
                arguments.extend([guest.place_words(&buffers), buffers.len() as u64]);
            }
            _ => unreachable!("{kind}"),
        }
    }
    arguments
}

#[test]
fn no_call_panics_or_changes_what_is_protected() {
    let (functions, mut succeeded) = (functions(), BTreeSet::new());
    assert_eq!(functions.len(), 46);
    let on_paths = Vec::from_iter(functions.iter().copied().filter(|(name, _)| name.starts_with("path_")));
    for seed in 0..100 {
        let (random, socket) = (&mut Rng::with_seed(seed), UnixStream::pair().unwrap().0);
        let mut guest = if seed % 2 == 0 { Guest::new() } else { Guest::with_input(socket) };
        let before = guest.protected_state();
        for _ in 0..400 {
            let choices = if random.u8(..4) == 0 { &functions } else { &on_paths };
            let (name, kinds) = choices[random.usize(..choices.len())];
            let arguments = arguments(&mut guest, kinds, random);
            // A first subscription that has already expired keeps the test from sleeping.
            if name == "poll_oneoff" {
                guest.memory.iter_mut().skip(arguments[0] as usize).take(48).for_each(|byte| *byte = 0);
            }
            match guest.context.call(name, &arguments, &mut guest.memory) {
                Ok(0) | Err(Stop::Exited(_)) => drop(succeeded.insert(name)),
                outcome => assert_ne!(outcome, Err(Stop::UnknownFunction), "{name}"),
            }
        }
        assert_eq!(guest.protected_state(), before, "seed {seed}");
    }
    // The socket has no peer and does not listen.
    let always_failed = functions.iter().filter(|(name, _)| !succeeded.contains(name) && !name.starts_with("sock_"));
    assert_eq!(Vec::from_iter(always_failed), [] as [&(&str, &str); 0], "these never got past their checks");
}

#[test]
fn a_range_may_end_with_memory_and_no_later() {
    let mut guest = Guest::new();
    let mut call = |name, arguments: &[u64]| guest.context.call(name, arguments, &mut guest.memory);
    let outside = |address, length| Err(Stop::OutOfBounds { address, length });
    assert_eq!(call("clock_time_get", &[0, 0, 65528]), Ok(0));
    assert_eq!(call("clock_time_get", &[0, 0, 65529]), outside(65529, 8));
    assert_eq!(call("random_get", &[0xffff_ffff, 2]), outside(0xffff_ffff, 2));
    assert_eq!(call("random_get", &[0xffff_ffff, 0]), Ok(0));
    assert_eq!(call("fd_write", &[1, 65532, 1, RESULT]), outside(65532, 8));
    assert_eq!(call("fd_write", &[1, 0, 1 << 29, RESULT]), Ok(INVAL));
    assert_eq!(call("poll_oneoff", &[0, 0, 2000, RESULT]), outside(0, 96000));
    assert_eq!(call("fd_write", &[1]), Err(Stop::UnknownFunction));
    assert_eq!(call("fork", &[]), Err(Stop::UnknownFunction));
}
