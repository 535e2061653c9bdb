//! The images that a loader refuses, and those that it takes from another compile.

use planish_image::Refusal::{self, *};

use super::{compile, embed, folder, forged, passes};

const INSISTS: &str = "--fuel --fixed-r9";

/// Each changes the guest's text, and is refused with a name.
const MISMATCHES: [(&str, &str, Refusal, &str); 9] = [
    (r#""env" "log""#, r#""env" "logs""#, MissingImport, "env.logs"),
    (r#""env" "log""#, r#""e.v" "l\00g""#, MissingImport, r"e\.v.l\0g"),
    ("(module", r#"(module (import "env" "never" (func))"#, MissingImport, "env.never"),
    ("(module", r#"(module (import "env" "unused" (func (param f32)))"#, WrongType, "env.unused"),
    (r#""step""#, r#""steps""#, MissingExport, "step"),
    (r#""newer""#, r#""later""#, WrongType, "later"),
    (r#""newer""#, r#""rare""#, WrongType, "rare"),
    (r#"(export "level")"#, r#"(export "rare") (export "level")"#, WrongType, "rare"),
    (r#"(export "level")"#, "", MissingExport, "level"),
];

#[test]
fn the_loader_refuses_what_it_cannot_run_and_reads_nothing_beyond_it() {
    let folder = folder();
    let guest = String::from_utf8(folder.read("guest.wat")).unwrap();
    let with = |module, flags: &str| compile(&folder, module, &format!("--no-certificate -Os {flags}"));
    let good = with("guest.wat", INSISTS);
    let mut cases = vec![
        (with("guest.wat", &format!("{INSISTS} -t cortex-m7")), Some(WrongCore), ""),
        (with("guest.wat", &format!("{INSISTS} -t cortex-m33")), Some(WrongCore), ""),
        (with("guest.wat", &format!("{INSISTS} -t cortex-m3")), Some(WrongFloatAbi), ""),
        (with("guest.wat", &format!("{INSISTS} --float-abi softfp")), Some(WrongFloatAbi), ""),
        (with("guest.wat", "--fuel"), Some(UsesR9), ""),
        (with("guest.wat", "--fixed-r9"), Some(NoFuel), ""),
        (forged(&good, |header, _| header.flags |= planish_image::flag::SUSPEND), Some(WrongSuspend), ""),
        (forged(&good, |header, _| header.format += 1), Some(NewerFormat), ""),
        (forged(&good, |header, _| header.format += 1 << 16), Some(WrongCore), ""),
        (forged(&good, |header, _| header.flags |= 1 << 15), Some(NewerFormat), ""),
        (forged(&good, |header, _| header.flags |= 1 << 16), None, ""),
        (forged(&good, |header, _| header.init = header.veneers), Some(Damaged), ""),
        (forged(&good, |header, _| header.memory_capacity = header.ram), Some(Damaged), ""),
        (forged(&good, |header, _| header.memory_at = planish_image::prefix::LOADER), Some(Damaged), ""),
        (vec![0xff; 256], Some(NotAnImage), ""),
        (vec![0; 256], Some(NotAnImage), ""),
    ];
    for (old, new, refusal, name) in MISMATCHES {
        folder.write("other.wat", guest.replace(old, new));
        let ran = folder.planish("compile other.wat -t cortex-m4f --emit image --host plugin.wat");
        ran.exits(1).says(&format!("code {}, for {name:?}", refusal.code()));
        assert!(!folder.path("other.pli").exists());
        cases.push((with("other.wat", INSISTS), Some(refusal), name));
    }

    let names = Vec::from_iter((0..cases.len()).map(|index| format!("case{index}")));
    let images = names.iter().zip(&cases).map(|(name, case)| (name.as_str(), case.0.clone()));
    embed(&folder, &Vec::from_iter(images.chain([("good", good)])));
    let rows = names.iter().zip(&cases).map(|(image, (_, refusal, name))| {
        format!("{{{image}, sizeof {image}, {}, {name:?}}}, ", refusal.map_or(0, Refusal::code))
    });
    let header = String::from_utf8(folder.read("images.h")).unwrap();
    folder.write("images.h", format!("{header}#define CASES {}\n", String::from_iter(rows)));
    passes(&folder, "refusals", INSISTS);
}
