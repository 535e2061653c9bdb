//! The isolation check of a loadable image. `planish-boundary` has all that a device would not need the heap for.

use planish_boundary::{Breach, Port, admit, scratch_bytes};
use planish_check::certificate::flag;
use planish_check::{Certificate, Fault, Needs, Refusal};
use planish_image::{Header, Image};
use rustc_hash::FxHashMap;

use super::architecture::Architecture;
use super::boundary::crossing;
use super::{CheckError, CheckedFunction, Verdict};
use crate::image::port::with_port;

pub fn check(bytes: &[u8]) -> Result<Verdict, CheckError> {
    let image = Image::parse(bytes).map_err(|refusal| CheckError::Refused(refusal.to_string()))?;
    let checked = with_port!(image.header.isa(), P => check_as::<P>(&image));
    checked.unwrap_or_else(|| Err(CheckError::Refused(Breach::WrongCore.to_string())))
}

fn check_as<P: Port + Sync>(image: &Image) -> Result<Verdict, CheckError> {
    let (header, text) = (&image.header, |bytes| String::from_utf8_lossy(bytes).into_owned());
    let checker = admit::<P>(image).map_err(|breach| {
        let item = match breach {
            Breach::NoCertificate => return CheckError::ImageWithoutCertificate,
            Breach::Unreadable => return CheckError::Unreadable,
            Breach::Import(position) => image.imports().nth(position as usize),
            Breach::Export(position) => image.exports().nth(position as usize),
            _ => None,
        };
        CheckError::Refused(format!(
            "{breach}{}",
            item.map(|it| format!(" ({:?})", text(it.name()))).unwrap_or_default()
        ))
    })?;
    let (certificate, architecture) = (&checker.certificate, Architecture::of_lifter::<P>());

    let own = [("init", header.init), ("deinit", header.deinit), ("resume", header.resume)];
    let own = own.into_iter().chain([("place", header.place), ("peek", header.peek)]);
    let exports = image.exports().filter(|export| !export.is_global()).map(|it| (text(it.name()), it.value));
    let entries = own.map(|(name, entry)| (format!("planish.{name}"), entry)).chain(exports);
    let entries = Vec::from_iter(entries.filter_map(|(name, entry)| {
        Some((name, certificate.function(entry.checked_sub(Header::BYTES + P::CODE_BIT)?)?.1))
    }));
    let imports =
        (0..).zip(image.imports()).filter_map(|(number, it)| Some((text(it.name()), certificate.import(number)?.1)));
    let names = FxHashMap::from_iter(entries.iter().map(|(name, contract)| (contract.offset, name)));
    let functions = planish_certify::check_functions(&checker).into_iter().map(|(contract, result)| CheckedFunction {
        name: names.get(&contract.offset).map_or_else(|| format!("{:#x}", contract.offset), |&name| name.clone()),
        offset: contract.offset,
        is_metered: contract.has(flag::METERED),
        refusal: result.and_then(|needs| fits_device(&needs, certificate, contract.offset)).err(),
    });
    Ok(Verdict {
        functions: functions.collect(),
        instance_bytes: header.ram,
        instance: None,
        stack_bytes: header.stack,
        scratch_bytes: Some(scratch_bytes::<P>(certificate)),
        runtime_bytes: 0,
        items: Vec::new(),
        entries: entries.iter().map(|(name, it)| crossing(name, *it, certificate, architecture)).collect(),
        imports: imports.map(|(name, it)| crossing(&name, it, certificate, architecture)).collect(),
    })
}

/// A device gives each store only the room that the certificate asks for.
fn fits_device(needs: &Needs, certificate: &Certificate, offset: u32) -> Result<(), Refusal> {
    let fits = (0..).zip(needs).all(|(store, &items)| items <= certificate.room.get(store).unwrap_or(0));
    if fits { Ok(()) } else { Err(Refusal { offset, fault: Fault::Malformed }) }
}
