//! Follows docs/tutorial.md, which also builds and runs the Rust examples.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use planish_bench::cache::empty_folder;

use crate::pages::{follow, kept};
use crate::support::{Folder, repository, run};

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
    for firmware in ["rust-firmware", "rust-plugins"].map(|name| checkout.join("examples").join(name)) {
        fs::copy(repository("Cargo.lock"), firmware.join("Cargo.lock")).unwrap();
        symlink(kept("firmware-target"), firmware.join("target")).unwrap();
    }
    symlink(kept("guest-target"), checkout.join("examples/rust-guest/target")).unwrap();
    checkout
}

#[test]
fn the_tutorial_is_true() {
    let (folder, checkout) = (Folder::new(), checkout());
    // The two guests share one build of `core`.
    symlink(kept("guest-target"), folder.path("target")).unwrap();
    fs::create_dir(folder.path("json")).unwrap();
    symlink(kept("json-target"), folder.path("json/target")).unwrap();
    follow("docs/tutorial.md", &folder, &checkout);
    let page = fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    for example in ["rust-firmware", "rust-plugins"] {
        assert!(page.contains(&format!("examples/{example} && cargo run")), "nothing else runs that example");
    }
}
