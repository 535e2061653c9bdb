//! Exceptions that reach Rust, and that it throws.

use planish::Options;

use super::Crate;

const THROWING: &str = include_str!("../../tests/programs/throwing.wat");

#[test]
fn exceptions_cross_the_boundary() {
    Crate::with("throwing", THROWING, |options| options).runs(include_str!("../../tests/programs/throwing.rs"), "-O");
}

/// The import's future ends while the call is suspended, before the guest asks again.
#[test]
fn an_import_that_has_waited_can_throw() {
    let program = r#"include!(concat!(env!("OUT_DIR"), "/throwing.rs"));
        use std::task::{Context, Poll, Waker};
        use throwing::{Caller, Imports, Instance, Storage, Trap};
        struct Host;
        impl Imports for Host {
            async fn import_host_act(&mut self, caller: &mut Caller<'_>, action: i32) -> Result<i32, Trap> {
                let (thrown, mut polls) = (caller.throw_host_error(action), [Poll::Pending, Poll::Ready(())].into_iter());
                std::future::poll_fn(|_| polls.next().unwrap()).await;
                Err(thrown)
            }
        }
        fn main() {
            let storage = Storage::new();
            let mut call = std::pin::pin!(async { Instance::new(&storage, Host).await?.call_guard(6).await });
            let mut poll = || call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            assert_eq!((poll(), poll()), (Poll::Pending, Poll::Ready(Ok(6))));
            println!("ok");
        }"#;
    Crate::with("throwing", THROWING, |options: Options| options.suspend(true)).runs(program, "-O");
}

#[test]
fn exceptions_cross_into_an_image_and_back() {
    let module = r#"(module (import "env" "act" (func $act (param i32))) (tag $error (export "error") (param i32 f64))
        (func (export "double") (param i32)
          (block (result i32 f64) (try_table (catch $error 0) (call $act (local.get 0))) (unreachable))
          (throw $error (f64.mul (f64.const 2)))))"#;
    let folder = Crate::new();
    folder.host("plugin", module, false, |options| options);
    folder.image("app", module, |options| options);
    folder.boots("throwing", &[], &["loaded_throwing"], "");
}
