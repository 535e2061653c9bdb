fn main() -> Result<(), planish_build::Error> {
    let guest = "../rust-guest/target/wasm32-unknown-unknown/release/sensor.wasm";
    planish_build::compile(guest, |options| {
        options.guest_stack(4 << 10).memory(8 << 10).stack_limit(2 << 10).fuel(100_000)
    })?;
    println!("cargo::rerun-if-changed=memory.x");
    Ok(())
}
