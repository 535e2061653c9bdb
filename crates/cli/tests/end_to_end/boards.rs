//! `--emit firmware` for a real board: an STM32F405, which QEMU has as `netduinoplus2`.

use crate::support::{Folder, Ran, run};

const BOARD: &str = "netduinoplus2";
const MODULE: &str = r#"(module (memory 1)
    (func $depth (export "depth") (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (i32.store (i32.const 0) (call $depth (i32.sub (local.get 0) (i32.const 1))))
              (i32.add (i32.load (i32.const 0)) (i32.const 1)))
        (else (i32.const 0))))
    (func (export "load") (param i32 f32) (result i32)
      (i32.trunc_f32_s (f32.add (f32.sqrt (local.get 1)) (f32.load (local.get 0))))))"#;

fn compile(folder: &Folder, flags: &str) -> Ran {
    folder.planish(&format!("compile app.wat -t cortex-m4f --emit firmware --memory 1K --stack-limit 1K {flags}"))
}

fn needed(ran: &Ran) -> u32 {
    ran.exits(1).stderr.split_once("needs ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_firmware_runs_in_just_the_bytes_that_it_asks_for() {
    let folder = Folder::with("app.wat", MODULE);
    for (depth, status) in [(20, 20), (100_000, 134)] {
        let with = |flash: u32, ram: u32| {
            compile(&folder, &format!("--flash 0x08000000:{flash} --ram 0x20000000:{ram} --invoke depth -- {depth}"))
        };
        let ram = needed(with(65536, 100).says("bytes of RAM, and the board has 100: the instance takes"));
        let flash = needed(with(100, ram).says("bytes of flash, and the board has 100"));
        assert!(ram < 2700, "1K of memory and 1K of recursion take {ram} bytes");
        assert_eq!((needed(&with(flash - 1, ram)), needed(&with(flash, ram - 1))), (flash, ram));
        with(flash, ram).exits(0).says(&format!("{ram} bytes of RAM in all"));
        // Nothing lies below the stack, so one that is too small would give a CPU fault.
        folder.boot(BOARD, "app.elf").exits(status);
    }
}

#[test]
fn with_no_debugger_a_firmware_sleeps_and_keeps_its_status() {
    let folder = Folder::with("app.wat", MODULE);
    let endings = [
        ("--invoke load -- 0 49", 7),
        ("--invoke load -- 2000 49", 134),
        ("--bounds none --invoke load -- 0x10000000 49", 139),
    ];
    for (flags, status) in endings {
        compile(&folder, &format!("--flash 0x08000000:512K --ram 0x20000000:128K {flags}")).exits(0);
        folder.boot(BOARD, "app.elf").exits(status);
        // Without `-semihosting`, QEMU faults on a `bkpt` as a core does that has no debugger.
        let qemu = format!("qemu-system-arm -M {BOARD} -display none -serial none -S -gdb stdio -kernel app.elf");
        let mut gdb = folder.command("timeout", "60 gdb-multiarch -nx -batch app.elf");
        for line in
            [&format!("target remote | exec {qemu}"), "break halt", "continue", "print (int)exit_status", "kill"]
        {
            gdb.args(["-ex", line]);
        }
        run(&mut gdb).says("in halt").says(&format!("$1 = {status}\n"));
    }
}

#[test]
fn an_image_that_covers_the_flash_configuration_leaves_a_kinetis_unsecured() {
    // The bytes from 0x400 are the key and the protection, FSEC, and then the options and more protection.
    let unsecured = [&[0xff; 12][..], &[0xfe], &[0xff; 3]].concat();
    let folder = Folder::with("app.wat", MODULE);
    let flash = || {
        folder.run("arm-none-eabi-objcopy", "-O binary -R .stack app.elf app.bin").has_no_warning();
        folder.read("app.bin")
    };
    for (flags, origin) in
        [("", 0), ("--flash 0x380:64K --ram 0x20000000:8K", 0x380), ("--flash 0:64K --ram 0x20000000:8K", 0)]
    {
        compile(&folder, &format!("{flags} --invoke depth -- 5")).exits(0);
        let flash = flash();
        assert_eq!(flash[0x400 - origin..0x410 - origin], unsecured, "{flags}");
        assert!(flash[0x40..0x400 - origin].iter().all(|&byte| byte == 0xff), "{flags}");
    }
    folder.boot("mps2-an386", "app.elf").exits(5);

    let with = |bytes: usize| compile(&folder, &format!("--flash 0:{bytes} --ram 0x20000000:8K --invoke depth -- 5"));
    let bytes = flash().len();
    assert_eq!(needed(&with(bytes - 1)) as usize, bytes);
    with(bytes).exits(0);
    compile(&folder, "--flash 0x400:64K --ram 0x20000000:8K").exits(2).says("could lock a Kinetis");

    folder.copy("examples/firmware/board.ld", "board.ld");
    folder.copy("examples/firmware/start.c", "start.c");
    folder.write("main.c", "int main(void) { return 0; }");
    let libraries = "-nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections";
    folder
        .run("arm-none-eabi-gcc", &format!("-mcpu=cortex-m4 -T board.ld {libraries} main.c start.c -o app.elf"))
        .exits(0);
    assert_eq!(flash()[0x400..0x410], unsecured);
}

#[test]
fn a_map_that_cannot_be_is_a_wrong_call() {
    let folder = Folder::with("app.wat", MODULE);
    let calls = [
        ("--flash 0:64K", "--ram"),
        ("--flash 64K --ram 0x20000000:8K", "an origin and a size"),
        ("--flash 0x40:64K --ram 0x20000000:8K", "the flash starts at 0x40, no multiple of 128"),
        ("--flash 0:64K --ram 0x20000004:8K", "no multiple of 8"),
        ("--flash 0:64K --ram 0xfffff000:8K", "past the last address"),
        ("--flash 0:64K --ram 0xf000:8K", "overlap"),
        ("--flash 0:64K --ram 0x20000000:8K --emit obj", "are for --emit firmware"),
    ];
    for (flags, message) in calls {
        compile(&folder, flags).exits(2).says(message);
    }
    assert_eq!(folder.listing(), "app.wat");
}

#[test]
fn each_architecture_reports_a_cpu_fault() {
    let folder = Folder::with("app.wat", MODULE);
    // Each address leads from the RAM to where the board has nothing.
    let boards = [
        ("cortex-m3", "mps2-an385", "0x10000000"),
        ("cortex-m33", "mps2-an505", "0x10000000"),
        ("cortex-m55", "mps3-an547", "0x90000000"),
    ];
    for (target, board, address) in boards {
        compile(&folder, &format!("-t {target} --bounds none --invoke load -- {address} 49")).exits(0);
        folder.boot(board, "app.elf").exits(139).says("CPU fault at 0x");
    }
}
