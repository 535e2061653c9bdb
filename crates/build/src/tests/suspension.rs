//! Calls that are awaited, of a module that is linked in.

use planish::{Bounds, Options};
use planish_bench::rust_toolchain::ARM;

use super::firmware::root;
use super::{Crate, include};

pub const AWAITED: &str = include_str!("../../tests/programs/awaited.wat");
const THREADED: &str = include_str!("../../tests/programs/threaded.wat");

pub fn awaited(options: Options) -> Options {
    options.suspend(true).wasi(true).fuel(1000)
}

#[test]
fn calls_are_awaited_on_any_thread() {
    let folder = Crate::with("awaited", AWAITED, awaited);
    folder.bind("threaded", THREADED, |options| options.suspend(true));
    let main = "fn main() { run(); println!(\"ok\"); }";
    folder.runs(&(root(&["executor", "awaited"], &["linked", "threads"]) + main), "-O");
}

#[test]
fn calls_are_awaited_on_cortex_m() {
    let folder = Crate::new();
    folder.script(ARM, "awaited", AWAITED, |options| awaited(options).sparse(16 << 10)).unwrap();
    folder.boots("awaited", &["executor", "awaited"], &["linked"], "");
}

#[test]
fn a_future_borrows_all_that_its_call_uses() {
    let folder = Crate::with("app", THREADED, |options| options.suspend(true));
    folder.bind("trusted", "(module (memory 1))", |options| options.suspend(true).bounds(Bounds::None));
    let program = |import: &str, statements: &str| {
        format!(
            "{}{}
             struct Host<'a, T>(&'a [u8], T);
             impl<T> app::Imports for Host<'_, T> {{
                 async fn import_host_ask(&mut self, caller: &mut app::Caller<'_>, _: i32) -> Result<i32, app::Trap> {{
                     {import}; Ok(0)
                 }}
             }}
             fn send(_: impl Send) {{}}
             fn unpinned(_: impl Unpin) {{}}
             async fn f(mut app: app::Instance<'_, Host<'_, ()>>, storage: app::Storage) {{ {statements}; }}
             fn main() {{}}",
            include("app"),
            include("trusted")
        )
    };
    let flags = "--emit=metadata --cap-lints=allow";
    folder.compiles(
        &program("let bytes = caller.memory(0, 1); async {}.await; drop(bytes)", "send(app.call_sum(1))"),
        flags,
    );
    let not_send = "cannot be sent between threads";
    let cases = [
        ("", "let call = app.call_sum(1); app.call_sum(2); call.await", "E0499"),
        ("", "let call = app.call_sum(1); app.memory(0, 1); call.await", "E0502"),
        ("", "let call = app.call_sum(1); drop(app); call.await", "E0505"),
        ("", "let call = app.call_sum(1); app.host.0 = &[]; call.await", "E0506"),
        ("", "let new = app::Instance::new(&storage, Host(&[], ())); drop(storage); new.await", "E0505"),
        ("", "unpinned(app.call_sum(1))", "cannot be unpinned"),
        ("", "send(app::Instance::new(&storage, Host(&[], std::rc::Rc::new(0))))", not_send),
        ("let local = std::rc::Rc::new(0); async {}.await; drop(local)", "send(app.call_sum(1))", not_send),
        ("self.0 = caller.memory(0, 1)?", "", "lifetime may not live long enough"),
        ("", "trusted::Instance::new(&trusted::Storage::new(), ())", "E0133"),
    ];
    for (import, statements, error) in cases {
        let errors = folder.rustc(&program(import, statements), flags).unwrap_err();
        assert!(errors.contains(error), "{import}{statements}\n{errors}");
    }
}
