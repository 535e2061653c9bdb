//! What POSIX has no counterpart for: rights, preopens, cookies and events.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::thread;

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::time::{ClockId, clock_gettime};

use crate::guest::*;

#[test]
fn each_right_that_is_given_up_refuses_its_call_for_good() {
    let mut guest = Guest::new();
    let ([at, length], [new, new_length]) = (guest.place("file"), guest.place("new"));
    const FD: u64 = u64::MAX;
    let rights: [(u32, &str, &str, &[u64]); 27] = [
        (0, "file", "fd_datasync", &[FD]),
        (1, "file", "fd_read", &[FD, 0, 0, RESULT]),
        (2, "file", "fd_seek", &[FD, 1, 0, RESULT]),
        (3, "file", "fd_fdstat_set_flags", &[FD, 0]),
        (4, "file", "fd_sync", &[FD]),
        (6, "file", "fd_pwrite", &[FD, 0, 0, 0, RESULT]),
        (7, "file", "fd_advise", &[FD, 0, 0, 0]),
        (8, "file", "fd_allocate", &[FD, 0, 1]),
        (9, ".", "path_create_directory", &[FD, at, length]),
        (10, ".", "path_open", &[FD, 0, at, length, 1, READ, 0, 0, RESULT]),
        (11, ".", "path_link", &[FD, 0, at, length, WORK, at, length]),
        (12, ".", "path_link", &[WORK, 0, at, length, FD, at, length]),
        (13, ".", "path_open", &[FD, 0, at, length, 0, READ, 0, 0, RESULT]),
        (14, ".", "fd_readdir", &[FD, BUFFER, 100, 0, RESULT]),
        (15, ".", "path_readlink", &[FD, at, length, BUFFER, 100, RESULT]),
        (16, ".", "path_rename", &[FD, at, length, WORK, at, length]),
        (17, ".", "path_rename", &[WORK, at, length, FD, at, length]),
        (18, ".", "path_filestat_get", &[FD, 0, at, length, BUFFER]),
        (19, ".", "path_open", &[FD, 0, at, length, 8, READ, 0, 0, RESULT]),
        (20, ".", "path_filestat_set_times", &[FD, 0, at, length, 0, 0, 0]),
        (21, "file", "fd_filestat_get", &[FD, BUFFER]),
        (22, "file", "fd_filestat_set_size", &[FD, 0]),
        (23, "file", "fd_filestat_set_times", &[FD, 0, 0, 0]),
        (24, ".", "path_symlink", &[at, length, FD, at, length]),
        (25, ".", "path_remove_directory", &[FD, at, length]),
        (26, ".", "path_unlink_file", &[FD, new, new_length]),
        (2, "file", "fd_pread", &[FD, 0, 0, 0, RESULT]),
    ];
    for (bit, path, name, arguments) in rights {
        let fd = guest.open(WORK, path, 0, if path == "." { READ } else { READ | WRITE }).unwrap();
        let arguments = Vec::from_iter(arguments.iter().map(|&argument| if argument == FD { fd } else { argument }));
        assert_ne!(guest.call(name, &arguments), NOTCAPABLE, "{name}");
        assert_eq!(guest.call("fd_fdstat_get", &[fd, BUFFER]), 0);
        let (own, inherited) = (guest.word(BUFFER + 8), guest.word(BUFFER + 16));
        assert_eq!(guest.call("fd_fdstat_set_rights", &[fd, own & !(1 << bit), inherited]), 0);
        assert_eq!(guest.call(name, &arguments), NOTCAPABLE, "{name}");
        assert_eq!(guest.call("fd_fdstat_set_rights", &[fd, own, inherited]), NOTCAPABLE);
    }
}

#[test]
fn a_right_that_a_folder_does_not_pass_on_is_gone_beneath_it() {
    let mut guest = Guest::new();
    assert_eq!(guest.call("fd_fdstat_get", &[WORK, BUFFER]), 0);
    let (own, inherited) = (guest.word(BUFFER + 8), guest.word(BUFFER + 16));
    assert!(guest.open(WORK, ".", 2, own).is_ok());
    assert_eq!(guest.call("fd_fdstat_set_rights", &[WORK, own, inherited & !WRITE]), 0);
    let folder = guest.open(WORK, "folder", 0, READ).unwrap();
    assert_eq!(guest.open(folder, "file", 0, WRITE), Err(NOTCAPABLE));
    let neither = guest.open(folder, "file", 0, 0).unwrap();
    assert_eq!(guest.transfer("fd_read", neither, 1), Err(BADF));
}

#[test]
fn a_preopen_has_its_name_until_it_is_closed() {
    let mut guest = Guest::new();
    assert_eq!((guest.call("fd_prestat_get", &[KEPT, BUFFER]), guest.word(BUFFER)), (0, 5 << 32));
    assert_eq!(guest.call("fd_prestat_dir_name", &[KEPT, BUFFER, 4]), NAMETOOLONG);
    assert_eq!(guest.call("fd_prestat_dir_name", &[KEPT, BUFFER, 5]), 0);
    assert_eq!(&guest.memory[BUFFER as usize..][..5], b"/kept");
    let opened = guest.open(WORK, ".", 0, READ).unwrap();
    assert_eq!(guest.call("fd_close", &[KEPT]), 0);
    assert_eq!(guest.call("fd_renumber", &[WORK, KEPT]), BADF);
    for fd in [0, KEPT, opened, 99] {
        assert_eq!(guest.call("fd_prestat_get", &[fd, BUFFER]), BADF);
    }
}

#[test]
fn unknown_and_contradictory_flags_are_invalid() {
    let mut guest = Guest::new();
    let [at, length] = guest.place("new");
    let calls: [(&str, &[u64]); 12] = [
        ("clock_res_get", &[4, RESULT]),
        ("clock_time_get", &[4, 0, RESULT]),
        ("fd_advise", &[0, 0, 0, 6]),
        ("fd_fdstat_set_flags", &[0, 32]),
        ("fd_filestat_set_times", &[0, 0, 0, 3]),
        ("fd_filestat_set_times", &[0, 0, 0, 12]),
        ("fd_filestat_set_times", &[0, 0, 0, 16]),
        ("path_filestat_get", &[WORK, 2, at, length, BUFFER]),
        ("path_open", &[WORK, 0, at, length, 3, READ, 0, 0, RESULT]),
        ("path_open", &[WORK, 0, at, length, 17, READ, 0, 0, RESULT]),
        ("path_open", &[WORK, 0, at, length, 1, READ, 0, 32, RESULT]),
        ("poll_oneoff", &[BUFFER, BUFFER, 0, RESULT]),
    ];
    for (name, arguments) in calls {
        assert_eq!(guest.call(name, arguments), INVAL, "{name} {arguments:?}");
    }
    assert!(!guest.path("work/new").exists());
}

#[test]
fn a_listing_fills_any_buffer_and_ends_past_its_last_cookie() {
    let mut guest = Guest::new();
    let mut list = |room: u64, cookie| {
        guest.memory[BUFFER as usize..][..200].fill(0xaa);
        assert_eq!(guest.call("fd_readdir", &[KEPT, BUFFER, room, cookie, RESULT]), 0);
        assert_eq!(guest.memory[(BUFFER + guest.result()) as usize], 0xaa);
        guest.memory[BUFFER as usize..][..guest.result() as usize].to_vec()
    };
    let whole = list(199, 0);
    assert_eq!(whole.len(), 4 * 24 + [".", "..", "file", "folder"].concat().len());
    for room in 0..whole.len() {
        assert_eq!(list(room as u64, 0), whole[..room]);
    }
    assert_eq!(list(199, whole[0].into()), whole[24 + usize::from(whole[16])..]);
    assert_eq!([list(199, 4), list(199, u64::MAX)], [[]; 2]);
}

#[test]
fn each_subscription_has_its_own_event() {
    let (input, mut feed) = io::pipe().unwrap();
    feed.write_all(b"abc").unwrap();
    let mut guest = Guest::with_input(input);
    let subscriptions = [
        [10, 0, 1, u64::MAX, 0, 0],
        [11, 0, 0, u64::MAX, 0, 1],
        [12, 0, 1, 0, 0, 0],
        [13, 0, 9, 0, 0, 0],
        [14, 0, 1, 0, 0, 2],
        [15, 0, 2, 1 << 40, 0, 0],
        [16, 1, 0, 0, 0, 0],
        [17, 2, 0, 0, 0, 0],
        [18, 2, 99, 0, 0, 0],
        [19, 1, 0, 0, 0, 0],
    ];
    // The events overwrite the subscriptions.
    let list = guest.place_words(subscriptions.as_flattened());
    assert_eq!(guest.call("poll_oneoff", &[list, list, 10, RESULT]), 0);
    let events = (0..guest.result()).map(|index| [0, 8, 16].map(|field| guest.word(list + 32 * index + field)));
    let (invalid, unsupported, bad) = (INVAL.into(), NOTSUP.into(), u64::from(BADF) | 2 << 16);
    let expected = [
        [12, 0, 0],
        [13, invalid, 0],
        [14, invalid, 0],
        [15, unsupported, 0],
        [16, 1 << 16, 3],
        [18, bad, 0],
        [19, 1 << 16, 3],
    ];
    assert_eq!(Vec::from_iter(events), expected);
    let list = guest.place_words(&[0, 3, 0, 0, 0, 0]);
    assert_eq!(guest.call("poll_oneoff", &[list, BUFFER, 1, RESULT]), INVAL);
}

#[test]
fn whether_a_stream_blocks_is_not_shared_with_the_host() {
    let (input, mut feed) = io::pipe().unwrap();
    let mut guest = Guest::with_input(input.try_clone().unwrap());
    assert_eq!(guest.call("fd_fdstat_set_flags", &[0, 4]), 0);
    assert_eq!(guest.transfer("fd_read", 0, 1), Err(6));
    assert!(!fcntl_getfl(&input).unwrap().contains(OFlags::NONBLOCK));

    assert_eq!(guest.call("fd_fdstat_set_flags", &[0, 0]), 0);
    fcntl_setfl(&input, OFlags::NONBLOCK).unwrap();
    let feeder = thread::spawn(move || {
        thread::sleep(std::time::Duration::from_millis(20));
        feed.write_all(b"x")
    });
    assert_eq!(guest.transfer("fd_read", 0, 9), Ok(1));
    feeder.join().unwrap().unwrap();
}

#[test]
fn a_datagram_that_does_not_fit_is_marked() {
    let (ours, theirs) = UnixDatagram::pair().unwrap();
    let mut guest = Guest::with_input(theirs);
    let list = guest.place_words(&[BUFFER | 3 << 32]);
    for (message, is_truncated) in [(&b"abc"[..], 0), (b"abcd", 1)] {
        ours.send(message).unwrap();
        assert_eq!(guest.call("sock_recv", &[0, list, 1, 0, RESULT, RESULT + 4]), 0);
        assert_eq!(guest.word(RESULT), 3 | is_truncated << 32);
    }
    assert_eq!(guest.call("sock_recv", &[0, list, 1, 4, RESULT, RESULT + 4]), INVAL);
    assert_eq!(guest.call("sock_send", &[0, list, 1, 1, RESULT]), INVAL);
    assert_eq!(guest.call("sock_accept", &[0, 1, RESULT]), INVAL);
}

#[test]
fn the_process_clock_starts_with_the_program() {
    let spent = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let before = spent();
    let mut guest = Guest::new();
    assert_eq!(guest.call("clock_time_get", &[2, 0, RESULT]), 0);
    assert!(guest.word(RESULT) <= spent() - before);
}
