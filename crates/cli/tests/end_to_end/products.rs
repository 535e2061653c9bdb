//! Dot products, as clang writes them, get packed instructions. The differential tests check what those compute.

use crate::support::Folder;

#[test]
fn dot_products_are_packed_on_the_cores_that_can() {
    let folder = Folder::new();
    folder.copy("tests/guests/products.c", "app.c");
    for level in ["-O2", "-Os", "-O2 -msimd128"] {
        let arguments = format!("--target=wasm32 {level} -nostdlib -Wl,--no-entry,--export-all app.c -o app.wasm");
        folder.run("clang-19", &arguments).exits(0);
        let wanted: &[&str] =
            if level.contains("simd") { &["smlad ", "sxtb16 "] } else { &["smlad ", "smladx ", "smlald ", "sxtb16 "] };
        for (target, has_dsp) in [("cortex-m4", true), ("cortex-m3", false)] {
            folder.planish(&format!("compile app.wasm -t {target}")).exits(0);
            let code = folder.run("arm-none-eabi-objdump", "-d app.o").stdout.replace('\t', " ");
            wanted.iter().for_each(|name| assert_eq!(code.contains(name), has_dsp, "{name}on {target}, from {level}"));
        }
    }
}
