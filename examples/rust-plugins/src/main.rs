//! Takes turns among plugins that it loads, with no RTOS and no heap. It trusts neither their compiler nor their sender.
#![no_std]
#![no_main]
#![deny(unsafe_code)]

use core::cell::Cell;
use core::future::poll_fn;
use core::mem::MaybeUninit;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};

use cortex_m_rt::entry;
use cortex_m_semihosting::{debug, hprintln};

include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

use plugin::{Aligned, Caller, Image, Instance, Ram, Refusal, Trap};

/// Stands for a slot of flash that an update has written.
macro_rules! slot {
    ($file:literal) => {
        &const { Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $file))) }.0
    };
}

/// What each plugin may take.
const STACK_BYTES: usize = 1 << 10;
const RAM_BYTES: usize = 2 << 10;
const FUEL: u64 = 5000;
const FUEL_IN_A_TURN: u32 = 100;

struct Host<'a> {
    name: &'a str,
    ticks: &'a Cell<u32>,
}

impl plugin::Imports for Host<'_> {
    async fn import_env_log(&mut self, caller: &mut Caller<'_>, text: i32, length: i32) -> Result<(), Trap> {
        let text = str::from_utf8(caller.memory(text, length)?).map_err(|_| Trap::Host(0))?;
        hprintln!("{:2} {}: {}", self.ticks.get(), self.name, text);
        Ok(())
    }

    async fn import_env_sleep(&mut self, _: &mut Caller<'_>, ticks: i32) -> Result<(), Trap> {
        // The main loop polls on every tick, so this needs no waker. Under an executor, await its timer.
        let end = self.ticks.get().saturating_add(ticks.cast_unsigned());
        poll_fn(|_| if self.ticks.get() < end { Poll::Pending } else { Poll::Ready(Ok(())) }).await
    }
}

/// Proves that the image stays in its sandbox. The check borrows some of the stack.
fn open(slot: &[u8]) -> Result<Image<'_>, Refusal<'_>> {
    Image::open_checked(slot, STACK_BYTES, &mut [MaybeUninit::uninit(); 8 << 10])
}

/// The life of one plugin.
async fn task(name: &str, slot: &[u8], ticks: &Cell<u32>) {
    let image = match open(slot) {
        Ok(image) => image,
        Err(refusal) => return hprintln!("{:2} {} is refused: {}", ticks.get(), name, refusal),
    };
    let mut bytes = [0; RAM_BYTES];
    let mut ram = Ram::new(&mut bytes);
    ram.yield_every(FUEL_IN_A_TURN);
    let run = async { Instance::new(&image, &mut ram, Host { name, ticks }, FUEL).await?.call_run().await };
    let result = run.await;
    hprintln!("{:2} {} ends: {:?}", ticks.get(), name, result);
}

#[entry]
fn main() -> ! {
    let ticks = Cell::new(0);
    let mut tasks: [Option<Pin<&mut _>>; _] = [
        Some(pin!(task("forged", slot!("forged.pli"), &ticks))),
        Some(pin!(task("blink", slot!("blink.pli"), &ticks))),
        Some(pin!(task("primes", slot!("primes.pli"), &ticks))),
        Some(pin!(task("stuck", slot!("stuck.pli"), &ticks))),
    ];
    let mut context = Context::from_waker(Waker::noop());
    while tasks.iter().any(Option::is_some) {
        for task in &mut tasks {
            task.take_if(|task| task.as_mut().poll(&mut context).is_ready());
        }
        ticks.set(ticks.get() + 1);
    }
    exit(debug::EXIT_SUCCESS)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hprintln!("{}", info);
    exit(debug::EXIT_FAILURE)
}

fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}
