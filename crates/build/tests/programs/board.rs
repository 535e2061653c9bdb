//! Ends a firmware under QEMU, through newlib.

use core::fmt::Write;

unsafe extern "C" {
    fn write(fd: i32, bytes: *const u8, length: usize) -> isize;
    safe fn exit(status: i32) -> !;
}

pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        unsafe { write(1, text.as_ptr(), text.len()) };
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    crate::run();
    i32::from(writeln!(Console, "ok").is_err())
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Console, "{info}");
    exit(1)
}
