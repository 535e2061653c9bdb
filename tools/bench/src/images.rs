//! The race of each program's image against its object.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, SectionKind};
use planish_image::Image;

use crate::compiler::Compiler;
use crate::docs;
use crate::firmware::harness;
use crate::host::{Call, read};
use crate::program::{Level, Program};
use crate::race::{FirmwareBench, Route, Row};

const IMAGE: &str = "app.pli";
const DESCRIPTION: &str = r#"(module (func (export "run") (param i32) (result i32) unreachable))"#;

/// Makes the loader beside the image, and gives its path and the glue that runs the image.
pub fn loader(compiler: &Compiler, image: &Path) -> Result<(PathBuf, String)> {
    let (description, loader) = (image.with_file_name("plugin.wat"), image.with_file_name("plugin.o"));
    fs::write(&description, DESCRIPTION)?;
    let bytes = read(image)?;
    let header = Image::parse(&bytes)?.header;
    let mut host = Command::new(&compiler.binary);
    host.arg("host").arg(description).writing(&loader).args(["--target", "cortex-m4f"]);
    compiler.run(host.args(header.has(planish_image::flag::SUSPEND).then_some("--suspend")))?;
    let facts = format!("#define IMAGE {:?}\n#define RAM_BYTES {}\n", format!("{image:?}"), header.ram);
    Ok((loader, facts + &harness("image.h")?))
}

pub fn path_in(folder: &Path) -> PathBuf {
    folder.join(IMAGE)
}

/// The program's cells, its ratio of cycles, and by how many bytes its image is larger.
fn compare(row: &Row) -> Result<(String, f64, i64)> {
    let [object, image] =
        [Route::Planish, Route::Image].map(|route| row.measurement(route).context("a route did not run"));
    let (object, image) = (object?, image?);
    let (elf, bytes) = (read(&object.object)?, read(&image.object.with_file_name(IMAGE))?);
    let is_loaded = |it: &object::Section| matches!(it.kind(), SectionKind::Text | SectionKind::ReadOnlyData);
    let linked: u64 = object::File::parse(&*elf)?.sections().filter(is_loaded).map(|it| it.size()).sum();
    let header = Image::parse(&bytes)?.header;
    let (names, certificate) = (header.certificate - header.imports, header.signature - header.certificate);
    let more = i64::from(header.length - names - certificate) - linked as i64;
    let ratio = image.score.cycles as f64 / object.score.cycles as f64;
    Ok((format!("| {} | {ratio:.4} | {linked} | {more} | {names} | {certificate} |\n", row.name), ratio, more))
}

pub fn race(bench: &FirmwareBench, chosen: &[&Program], level: Level, writes_docs: bool) -> Result<()> {
    let rows = bench.race(chosen, level, &[Route::Planish, Route::Image]);
    let compared: Vec<_> = rows.into_iter().map(|row| compare(&row?)).collect::<Result<_>>()?;
    let mut table =
        "| program | cycles, over the object's | object's bytes | image's, beyond those | names | certificate |\n\
                     |---|--:|--:|--:|--:|--:|\n"
            .to_owned();
    table.extend(compared.iter().map(|it| it.0.as_str()));
    let (ratio, more) = compared.iter().fold((0.0, i64::MIN), |(ratio, more), it| (it.1.max(ratio), it.2.max(more)));
    table += &format!("| **most** | **{ratio:.4}** | | **{more}** | | |\n");
    print!("{table}");
    if writes_docs { docs::write_part_of("docs/performance.md", "images", &table) } else { Ok(()) }
}
