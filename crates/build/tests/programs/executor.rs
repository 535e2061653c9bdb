//! An executor of one future, which polls only after a wake, and what the programs await.

use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

static IS_WOKEN: AtomicBool = AtomicBool::new(false);
static WAKER: RawWakerVTable = RawWakerVTable::new(raw_waker, wake, wake, |_| ());

fn raw_waker(data: *const ()) -> RawWaker {
    RawWaker::new(data, &WAKER)
}

fn wake(_: *const ()) {
    IS_WOKEN.store(true, Ordering::Relaxed);
}

/// Gives the output, and how often the future was pending.
#[track_caller]
pub fn finish<F: Future>(future: F) -> (F::Output, u32) {
    #[allow(unsafe_code)]
    let waker = unsafe { Waker::from_raw(raw_waker(core::ptr::null())) };
    let (mut future, mut waits) = (pin!(future), 0);
    loop {
        IS_WOKEN.store(false, Ordering::Relaxed);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, waits);
        }
        assert!(IS_WOKEN.load(Ordering::Relaxed), "nothing would wake the future");
        waits += 1;
    }
}

/// Polls a future that must not be ready, and then forgets it and overwrites it.
#[track_caller]
pub fn abandon<F: Future>(future: F) {
    let mut room = core::mem::MaybeUninit::new(future);
    // A future that is forgotten in a `Box` is never overwritten. This one is, so that any later use of it shows.
    #[allow(unsafe_code)]
    unsafe {
        assert!(poll_once(core::pin::Pin::new_unchecked(room.assume_init_mut())).is_pending());
        room.as_mut_ptr().write_bytes(0xff, 1);
    }
    core::hint::black_box(&room);
}

pub fn poll_once<F: Future>(future: core::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Is pending so many times.
pub async fn pause(mut times: i32) {
    core::future::poll_fn(|context| {
        if times == 0 {
            return Poll::Ready(());
        }
        times -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
