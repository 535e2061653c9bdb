//! Runs a Rust guest in 8 KiB: passes it a buffer, serves its import, and ends a call that would never return.
#![no_std]
#![no_main]
#![deny(unsafe_code)]

use cortex_m::peripheral::{SYST, syst::SystClkSource};
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::{debug, hprintln};

include!(concat!(env!("OUT_DIR"), "/sensor.rs"));

use sensor::{Caller, Instance, Storage, Trap};

static STORAGE: Storage = Storage::new();

struct Console;

impl sensor::Imports for Console {
    fn import_env_log(&mut self, caller: &mut Caller, address: i32, length: i32) -> Result<(), Trap> {
        let text = str::from_utf8(caller.memory(address, length)?).map_err(|_| Trap::Host(0))?;
        hprintln!("guest: {}", text);
        Ok(())
    }
}

fn run(mut timer: SYST) -> Result<(), Trap> {
    let mut sensor = Instance::new(&STORAGE, Console)?;

    let samples = [310i16, -20, 100, 10, 75].map(i16::to_le_bytes);
    let (address, length) = (sensor.call_samples()?, size_of_val(&samples));
    sensor.memory_mut(address, length)?.copy_from_slice(samples.as_flattened());
    hprintln!("median: {}", sensor.call_median(5)?);
    let (sorted, _) = sensor.memory(address, length)?.as_chunks();
    hprintln!("sorted: {:?}", core::array::from_fn::<_, 5, _>(|at| i16::from_le_bytes(sorted[at])));

    // A panic in the guest is a trap here.
    hprintln!("median of too many: {:?}", sensor.call_median(1000));
    let mut sensor = sensor.restart()?;

    sensor.set_fuel(1000);
    hprintln!("collatz(27) on 1000 units: {:?}", sensor.call_collatz(27));
    hprintln!("collatz(0) on the rest: {:?}", sensor.call_collatz(0));

    sensor.set_fuel(u64::MAX);
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(1_000_000);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
    hprintln!("collatz(0) against a timer: {:?}", sensor.call_collatz(0));
    Ok(())
}

#[exception]
fn SysTick() {
    STORAGE.stop();
}

#[entry]
fn main() -> ! {
    run(cortex_m::Peripherals::take().unwrap().SYST).unwrap();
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
