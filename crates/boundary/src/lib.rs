//! The boundary of an image: that all which its certificate assumes of the host is what the loader provides, and that
//! all which the loader and the firmware assume of the image is in its certificate.
//!
//! [`admit`] believes nothing that the image says. The image is isolated if that passes, and then
//! [`Checker::check_function`] passes for each of [`Checker::functions`]. The crate needs no allocator.

#![no_std]

mod calls;
mod instance;
mod riscv;
mod thumb;

use core::fmt;

use planish_check::certificate::{NONE, flag};
use planish_check::isa::Isa;
use planish_check::{Certificate, Checker, Fault, Floats, Integer, Store, Veneers, budget};
use planish_image::{Header, Image, LOADER_STACK_BYTES, flag as image_flag};

/// What an instruction set adds to its lifter, to have images.
pub trait Port: Isa {
    /// One of [`planish_image::isa`].
    const IMAGE_ISA: u8;

    type Arguments: Arguments;

    /// The bytes of a veneer, in an image that needs these features of its core: a multiple of 4.
    fn veneer_bytes(features: u32) -> u32;

    /// The code that jumps to the address at an offset in the instance, which is the first argument. It changes nothing
    /// that a C function is given or must keep. There is none if the offset is out of reach.
    /// Only the first [`Port::veneer_bytes`] count.
    fn veneer(features: u32, offset: u32) -> Option<impl AsRef<[u8]>>;

    /// What holds in any firmware whose loader accepts the header.
    fn floats(_: &Header) -> Floats {
        Floats::Preserved
    }
}

/// Places the arguments of a C function, one after another.
pub trait Arguments {
    /// Whether a vector is passed as a pointer to a copy, which the callee may change.
    const VECTORS_BY_REFERENCE: bool = false;

    fn new(hard_float: bool) -> Self;

    /// Places a word or a pointer, and returns its place as a certificate numbers those.
    fn word(&mut self) -> u32;

    /// Places a value whose type has this letter, which is that of an i64, a float or a vector. Returns the place of any
    /// word of stack that is skipped for it.
    fn other(&mut self, letter: u8) -> Option<u32>;

    /// The registers that hold the arguments so far, as [`planish_check::secrecy`] numbers them.
    fn units(&self) -> u64;

    /// What the arguments so far take of the stack.
    fn stack_bytes(&self) -> u32;
}

/// Why an image is not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    WrongCore,
    NoCertificate,
    Unreadable,
    Object(Fault),
    Stack,
    Instance,
    Flags,
    /// One of the entries in the header.
    Entry,
    /// These two give a position in their table.
    Import(u32),
    Export(u32),
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Breach::WrongCore => "it is for another instruction set",
            Breach::NoCertificate => "it has no certificate",
            Breach::Unreadable => "its certificate is damaged, or from another release",
            Breach::Object(fault) => return fault.fmt(f),
            Breach::Stack => "it may take more stack than it states",
            Breach::Instance => "its instance is not laid out as it states",
            Breach::Flags => "it does not keep to its flags",
            Breach::Entry => "the loader could call what is no entry of that kind",
            Breach::Import(position) => return write!(f, "it may not call import {position} as that one's type asks"),
            Breach::Export(position) => return write!(f, "export {position} is not what its type says"),
        })
    }
}

fn ensure(holds: bool, breach: Breach) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(breach) }
}

/// The code of an image, as the check sees it. Its constants are a part of it.
pub fn code<'a, P: Port>(bytes: &'a [u8], veneers: u32, features: u32) -> planish_check::Image<'a> {
    let veneers = Veneers { start: veneers, bytes: P::veneer_bytes(features) };
    planish_check::Image {
        code: bytes,
        is_word_aligned: true,
        relocations: &[],
        constant_bytes: 0,
        static_bytes: 0,
        veneers: Some(veneers),
        floats: Floats::Preserved,
    }
}

/// The least that an image with this certificate may state of the stack: in all, and if no import calls back in.
pub fn stack_bytes(certificate: &Certificate) -> [u64; 2] {
    let alone = planish_check::certificate::Policy { is_reentrant: 0, ..certificate.policy };
    let entries = certificate.contracts.iter().filter(|contract| contract.has(flag::ENTRY));
    // An entry's own figure counts on past its check. So if no other function checks, only re-entry nears the limit.
    let others = flag::ENTRY | flag::TYPE | flag::RESTORE | flag::UNCHECKED;
    let recurses = certificate.contracts.iter().any(|contract| contract.has(flag::LIMITED) && !contract.has(others));
    let needs = entries.map(|entry| if recurses { budget::most(&alone, &entry) } else { entry.stack.into() });
    let without_reentry = needs.max().unwrap_or(0);
    [certificate.policy.stack_bytes.into(), without_reentry].map(|bytes| bytes + u64::from(LOADER_STACK_BYTES))
}

/// The scratch that a device needs to check an image with this certificate, wherever that scratch starts.
pub fn scratch_bytes<P: Port>(certificate: &Certificate) -> u32 {
    let stores = certificate.room.iter().zip(const { Store::item_bytes::<P::Word>() });
    stores.fold(P::Word::BYTES, |sum, (items, bytes)| sum.saturating_add(items.saturating_mul(bytes.into())))
}

/// Checks all of an image but its functions, and gives the checker for those.
#[inline(never)]
pub fn admit<'a, P: Port>(image: &Image<'a>) -> Result<Checker<'a, P>, Breach> {
    let header = &image.header;
    ensure(header.isa() == P::IMAGE_ISA, Breach::WrongCore)?;
    ensure(!image.certificate().is_empty(), Breach::NoCertificate)?;
    let certificate = Certificate::parse(image.certificate()).ok_or(Breach::Unreadable)?;
    let code = code::<P>(image.code(), header.veneers.wrapping_sub(Header::BYTES), header.features);
    let checker = Checker::<P>::new(planish_check::Image { floats: P::floats(header), ..code }, certificate)
        .map_err(Breach::Object)?;
    checker.check_object().map_err(Breach::Object)?;

    let [most, without_reentry] = stack_bytes(&certificate);
    ensure(most <= header.stack.into() && without_reentry <= header.stack_no_reentry.into(), Breach::Stack)?;
    let keeps_platform = P::PLATFORM == NONE || certificate.policy.unchanged >> P::PLATFORM & 1 == 1;
    ensure(keeps_platform || !header.has(image_flag::FIXED_R9), Breach::Flags)?;
    let suspension = checker.suspension().map(|field| field.offset);
    ensure(suspension == header.has(image_flag::SUSPEND).then_some(header.suspension_at), Breach::Flags)?;
    instance::check(image, &certificate)?;
    calls::check::<P>(image, &certificate)?;
    Ok(checker)
}
