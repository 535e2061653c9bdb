//! Makes the bytes of an image.

use planish_boundary::stack_bytes;
use planish_check::Certificate;
use planish_check::isa::Isa;
use planish_image::{CHECKSUM_BYTES, Header, MAGIC, flag, scheme};
use planish_wasm::{Descriptor, Interface, MemoryPlace, SparsePlace, Suspension};
use rustc_hash::{FxHashMap, FxHashSet};

use super::keys::Key;
use super::link::Linked;
use super::port::{Core, bits, with_port};
use super::sign::SIGNATURE_BYTES;
use crate::{Abi, Bounds, Error, OptionError, Options, Output};

/// Refuses what an image cannot have, and what only an image can.
pub fn check_options(options: &Options) -> Result<(), OptionError> {
    let first = |flags: &[(bool, &'static str)]| flags.iter().find(|(is_given, _)| *is_given).map(|&(_, text)| text);
    if options.output != Output::Image {
        let flag = first(&[(options.host.is_some(), "--host"), (options.key.is_some(), "--sign")]);
        return flag.map_or(Ok(()), |flag| Err(OptionError(format!("{flag} is for --emit image"))));
    }
    Core::of(options.target)?;
    let why = first(&[
        (options.abi != Abi::Instance, "--abi direct: an image has no RAM but its instances"),
        (options.bounds != Bounds::Checked, "--bounds none: an image is always isolated"),
        (options.debug, "-g: an image holds no DWARF, so debug the module as an object"),
        (options.instrument, "--instrument: take the profile with `planish run`, or with an object"),
    ]);
    why.map_or(Ok(()), |why| Err(OptionError(format!("--emit image excludes {why}"))))
}

/// `object` is what `linked` was made from, and `certificate` is that of its code.
pub fn write(
    object: &planish_object::Image,
    linked: &Linked,
    certificate: &[u8],
    interface: &Interface,
    options: &Options,
) -> Result<(Header, Vec<u8>), Error> {
    let (core, name) = (Core::of(options.target)?, &interface.name);
    let first_entry = Header::BYTES + with_port!(core.isa, P => P::CODE_BIT).expect("each core has a port");
    let offsets = object.symbols.iter().filter_map(|it| Some((it.name.as_str(), it.definition?.offset as u32)));
    let offsets = FxHashMap::from_iter(offsets);
    let entry = |symbol: &str| first_entry + offsets[symbol];

    let mut bytes = [&[0; Header::BYTES as usize], &linked.code[..]].concat();
    let imports = bytes.len() as u32;
    for key in import_keys(interface, &linked.called) {
        bytes.extend(key.to_bytes()?);
    }
    let exports = bytes.len() as u32;
    for export in &interface.exports {
        let value = if let Some(Descriptor::Own(offset)) = export.descriptor { offset } else { entry(&export.c_name) };
        bytes.extend(Key::of_export(&export.name, &export.ty).to_bytes()?.into_iter().chain(value.to_le_bytes()));
    }
    if let Some(exceptions) = &interface.exceptions {
        bytes.extend(Key::of_exception().to_bytes()?.into_iter().chain(exceptions.pending.to_le_bytes()));
    }
    let certificate_start = bytes.len() as u32;
    bytes.extend(certificate.iter().filter(|_| options.certificate));
    bytes.resize(bytes.len().next_multiple_of(4), 0);

    let length = bytes.len() + options.key.as_ref().map_or(0, |_| SIGNATURE_BYTES) + CHECKSUM_BYTES as usize;
    let needs = stack_bytes(&Certificate::parse(certificate).expect("it has just been written"));
    let [stack, stack_no_reentry] = needs.map(|bytes| u32::try_from(bytes).unwrap_or(u32::MAX));
    let [place, peek] = interface.sparse().map_or([0; 2], |_| SparsePlace::entries(name).map(|it| entry(&it)));
    let header = Header {
        magic: MAGIC,
        length: length
            .try_into()
            .map_err(|_| Error::TooLarge { message: "an image must be under 4 GiB".to_owned() })?,
        format: Header::pack_format(core.isa, options.key.as_ref().map_or(scheme::NONE, |key| key.scheme().number())),
        features: core.features,
        flags: core.flags
            | bits(&[
                (options.fixed_r9, flag::FIXED_R9),
                (interface.fuel.is_some(), flag::FUEL),
                (options.suspend, flag::SUSPEND),
                (interface.obeys_float_modes, flag::FLOAT_MODES),
            ]),
        veneers: Header::BYTES + linked.veneers,
        imports,
        exports,
        certificate: certificate_start,
        signature: bytes.len() as u32,
        ram: interface.instance_bytes,
        stack,
        stack_no_reentry,
        init: entry(&format!("{name}_init")),
        deinit: entry(&format!("{name}_deinit")),
        resume: interface.suspension.map_or(0, |_| entry(&Suspension::resume_name(name))),
        place,
        peek,
        exit_status_at: interface.wasi.as_ref().and_then(|wasi| wasi.exit_status).unwrap_or(0),
        suspension_at: interface.suspension.map_or(0, |it| it.state),
        ..memory(interface)
    };
    bytes.splice(..Header::BYTES as usize, header.to_bytes());
    bytes.extend(options.key.as_ref().map(|key| key.sign(&bytes)).into_iter().flatten());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok((header, bytes))
}

/// Those that are called come first, in the order of their veneers. A hook that is not called is left out.
fn import_keys(interface: &Interface, called: &[String]) -> Vec<Key> {
    let hooks = interface.hooks().map(|hook| (hook.c_name(&interface.name), Key::of_hook(hook)));
    let functions = interface.host_imports().map(|import| (import.c_name.clone(), Key::of_import(import)));
    let (mut keys, is_called) = (FxHashMap::from_iter(hooks.chain(functions)), FxHashSet::from_iter(called));
    let uncalled = interface.host_imports().map(|import| &import.c_name).filter(|name| !is_called.contains(name));
    called
        .iter()
        .chain(uncalled)
        .map(|name| keys.remove(name).expect("the code calls only imports and hooks"))
        .collect()
}

/// The words of the header that describe memory 0.
fn memory(interface: &Interface) -> Header {
    let Some(memory) = interface.memories.first() else {
        return Header { memory_at: interface.internals.context, ..Header::default() };
    };
    let (memory_at, memory_capacity, memory_size, size_at) = match memory.place {
        MemoryPlace::Fixed { offset, bytes } => (offset, bytes, bytes, None),
        MemoryPlace::Growable { offset, capacity, size } => (offset, capacity, 0, Some(size)),
        MemoryPlace::Sparse(SparsePlace { offset, bytes, initial, size, .. }) => (offset, bytes, initial, size),
        MemoryPlace::Mapped { .. } | MemoryPlace::Imported { .. } => {
            unreachable!("an image's memory is in its instance")
        }
    };
    let (memory_start, memory_size_at) = (memory.first as u32, size_at.unwrap_or(0));
    Header { memory_at, memory_capacity, memory_start, memory_size, memory_size_at, ..Header::default() }
}
