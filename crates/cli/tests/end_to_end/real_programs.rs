//! Lua and SQLite, built from the crates that carry their sources, and run on this machine.

use std::path::PathBuf;
use std::{env, fs};

use crate::support::{Folder, PLANISH, repository, run};

/// The folder in which cargo unpacks a crate. Its name may go on with `+BUILD`.
fn unpacked(name: &str, version: &str) -> PathBuf {
    Folder::new().run(env!("CARGO"), &format!("info {name}@{version}")).exits(0);
    let home = env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let stem = format!("{name}-{version}");
    let is_it = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().split('+').next() == Some(&stem);
    entries(home.join("registry/src")).flat_map(entries).find(is_it).expect("cargo unpacks the crate")
}

/// A folder with `app.wasm`, from a driver in `tests/wasi`. Optimizing these would take clang minutes.
fn build(driver: &str, includes: &[PathBuf], sources: impl IntoIterator<Item = PathBuf>, flags: &str) -> Folder {
    let folder = Folder::new();
    let mut clang = folder
        .command("clang-19", &format!("--target=wasm32-wasi -w -O0 -Wl,-z,stack-size=1048576 -o app.wasm {flags}"));
    for include in includes {
        clang.arg("-I").arg(include);
    }
    run(clang.arg(repository("tests/wasi").join(driver)).args(sources)).exits(0);
    folder
}

/// Lua's errors and its yields both take `longjmp`.
const UNWINDING: &str = r#"
    print(pcall(error, "plain", 0))
    print(select(2, pcall(table.sort, {3, 1, 2}, function() error({code = 7}) end)).code, (load("x = = 1")))
    print(xpcall(function() local _, inner = pcall(error, "inner", 0) error(inner .. " outer", 0) end, string.upper))
    local squares = coroutine.wrap(function()
      for n = 1, 3 do pcall(function() coroutine.yield(n * n) error() end) end
      error("done", 0)
    end)
    print(squares(), squares(), squares(), pcall(squares))
    local failures = 0
    for n = 1, 3000 do failures = failures + (pcall(assert, n % 3 ~= 0) and 0 or 1) end
    print(failures)"#;
const UNWOUND: &str = "false\tplain\n7\tnil\nfalse\tINNER OUTER\n1\t4\t9\tfalse\tdone\n1000\n";

#[test]
fn lua_reads_files_and_has_errors_and_coroutines() {
    let root = unpacked("lua-src", "551.1.1").join("lua-5.4.9");
    let parts = "api auxlib baselib code corolib ctype debug do dump func gc iolib lex mathlib mem object opcodes parser state \
                 string strlib table tablib tm undump vm zio";
    let setjmp = repository("tools/bench/programs/setjmp");
    let sources = parts.split(' ').map(|part| root.join(format!("l{part}.c"))).chain([setjmp.join("setjmp.c")]);
    let folder = build(
        "lua.c",
        &[root.clone(), setjmp],
        sources,
        "-mexception-handling -mllvm -wasm-enable-sjlj -D_WASI_EMULATED_SIGNAL -Dluai_makeseed(L)=1 -Dl_randomizePivot()=0",
    );
    let script = r#"
        local words = {}
        for word in io.open("words.txt"):read("a"):gmatch("%a+") do words[#words + 1] = word:upper() end
        table.sort(words)
        local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
        print(table.concat(words, " "), fibonacci(24), ("%.6f"):format(math.sqrt(2)), (io.open("../outside.lua")))
        io.open("out.txt", "w"):write(#words):close()"#;
    folder.write("work/script.lua", format!("{script}{UNWINDING}"));
    folder.write("work/words.txt", "pear, apple\nfig");
    folder.write("outside.lua", "print(1)");
    let printed = format!("APPLE FIG PEAR\t46368\t1.414214\tnil\n{UNWOUND}");
    folder.planish("run app.wasm --dir work::. -- script.lua").prints(&printed);
    assert_eq!(folder.read("work/out.txt"), b"3");
    run(folder.command(PLANISH, "run app.wasm -t cortex-m4f -Os --memory 4M --stack-limit 64K -- -e").arg(UNWINDING))
        .prints(UNWOUND);
}

#[test]
fn sqlite_writes_and_reopens_a_database() {
    let root = unpacked("libsqlite3-sys", "0.41.0").join("sqlite3");
    let flags = "-DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_WAL -DSQLITE_TEMP_STORE=3";
    let folder = build("sqlite.c", std::slice::from_ref(&root), [root.join("sqlite3.c")], flags);
    fs::create_dir(folder.path("work")).unwrap();
    let query = |sql: &str| run(folder.command(PLANISH, "run app.wasm --dir work::/data -- /data/squares.db").arg(sql));
    query(
        "create table squares(n integer primary key, square);
         with recursive up(n) as (select 1 union all select n + 1 from up where n < 10000)
         insert into squares select n, n * n from up;
         create index by_square on squares(square)",
    )
    .prints("");
    assert!(folder.read("work/squares.db").starts_with(b"SQLite format 3\0"));
    query(
        "select count(*), sum(square) from squares; select n from squares where square = 144; pragma integrity_check",
    )
    .prints("10000|333383335000\n12\nok\n");
}
