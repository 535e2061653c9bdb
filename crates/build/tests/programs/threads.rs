//! What only an operating system can show of suspended calls: other threads, and panics that unwind.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use crate::executor::{finish, pause};

include!(concat!(env!("OUT_DIR"), "/threaded.rs"));

use threaded::{Caller, Imports, Instance, Storage, Trap};

static STORAGE: Storage = Storage::new();

/// It borrows, since the compiler finds it harder to see that such a host's future is `Send`.
struct Host<'a>(&'a str);

impl Imports for Host<'_> {
    /// Another thread gives the answer, and then wakes the task.
    async fn import_host_ask(&mut self, caller: &mut Caller<'_>, number: i32) -> Result<i32, Trap> {
        if number < 0 {
            pause(1).await;
            panic!("{}", self.0);
        }
        let (byte, slot, mut is_asked) = (caller.memory(0, 1)?, Arc::new(Mutex::new(None)), false);
        let answer = std::future::poll_fn(|context| {
            if std::mem::replace(&mut is_asked, true) {
                return Poll::Ready(slot.lock().unwrap().expect("it is polled only after a wake"));
            }
            let (slot, waker) = (slot.clone(), context.waker().clone());
            thread::spawn(move || {
                *slot.lock().unwrap() = Some(number * 2);
                waker.wake();
            });
            Poll::Pending
        });
        Ok(answer.await + i32::from(byte[0]))
    }
}

struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

/// Polls on a new thread and with a new waker each time, as an executor that steals work may.
fn spawn<T: Send>(task: impl Future<Output = T> + Send + 'static) -> T {
    let mut task: Pin<&mut (dyn Future<Output = T> + Send)> = pin!(task);
    loop {
        let (sender, woken) = channel();
        let waker = Waker::from(Arc::new(Signal(sender)));
        let poll = || task.as_mut().poll(&mut Context::from_waker(&waker));
        match thread::scope(|scope| scope.spawn(poll).join().unwrap()) {
            Poll::Ready(output) => return output,
            Poll::Pending => woken.recv().unwrap(),
        }
    }
}

pub fn run() {
    let sum = spawn(async {
        let name = String::from("name");
        Instance::new(&STORAGE, Host(&name)).await?.restart().await?.call_sum(10).await
    });
    assert_eq!(sum, Ok(120));

    let mut app = finish(Instance::new(&STORAGE, Host("the import gave up"))).0.unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| finish(app.call_sum(-1)))).is_err());
    assert_eq!(spawn(async move { app.call_sum(1).await }), Ok(3));

    // Forged code could call an import while no call is under way.
    #[allow(unsafe_code)]
    let code = unsafe {
        unsafe extern "C" {
            fn threaded_import_host_ask(instance: *const std::ffi::c_void, number: i32, result: *mut i32) -> u32;
        }
        threaded_import_host_ask((&raw const STORAGE).cast(), 1, &mut 0)
    };
    assert_eq!(code, Trap::Busy.code());
}
