//! What an image says of itself.

use planish_image::names::Item;
use planish_image::{Header, Image, Refusal, flag, scheme};

use super::keys::item_text;
use super::port::Core;
use crate::{FloatAbi, SignatureScheme, Target};

/// What [`inspect`] finds. None of it has been checked against the code, or against a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageInfo {
    /// The version of the format.
    pub version: u32,
    /// The first target that has exactly the features which the code needs, if this release has one.
    pub target: Option<Target>,
    /// Whether it was compiled with [`Options::fixed_r9`](crate::Options::fixed_r9).
    pub fixed_r9: bool,
    /// Whether it takes fuel.
    pub fuel: bool,
    /// Whether its calls can be suspended.
    pub suspend: bool,
    /// Whether its memory is sparse.
    pub sparse: bool,
    /// Its length, without any bytes that follow it in the file.
    pub bytes: u32,
    /// The bytes of its instructions and constants.
    pub code_bytes: u32,
    /// The bytes of its tables of imports and exports, and of the jump to each import.
    pub name_bytes: u32,
    /// The bytes of its certificate of isolation, or 0.
    pub certificate_bytes: u32,
    /// So many bytes from its start are what a signature covers.
    pub signed_bytes: u32,
    /// The RAM that one instance takes.
    pub ram_bytes: u32,
    /// The most native stack that a call takes.
    pub stack_bytes: u32,
    /// The same, if no import calls back into the instance.
    pub stack_bytes_no_reentry: u32,
    /// What the firmware must serve, WASI's hooks included.
    pub imports: Vec<ImageItem>,
    /// Its functions, globals and tags.
    pub exports: Vec<ImageItem>,
    /// Absent if it is not signed.
    pub signature: Option<Signature>,
}

/// An import or an export of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageItem {
    /// As the loader would give it: an import's has its module and a dot in front.
    pub name: String,
    /// As in WebAssembly's text format.
    pub ty: String,
}

/// The signature of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// Absent if this release does not know it.
    pub scheme: Option<SignatureScheme>,
    /// What the firmware is given to check.
    pub bytes: Vec<u8>,
}

/// Why any loader would refuse an image.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImageError(Refusal);

impl ImageError {
    /// The loader's code for it.
    pub fn code(&self) -> u32 {
        self.0.code()
    }
}

/// Reads an image, as [`Output::Image`](crate::Output::Image) makes it.
pub fn inspect(bytes: &[u8]) -> Result<ImageInfo, ImageError> {
    let image = Image::parse(bytes).map_err(ImageError)?;
    let header = image.header;
    let item = |it: Item| {
        let (name, ty) = item_text(&String::from_utf8_lossy(it.name()), it.ty());
        ImageItem { name, ty }
    };
    let scheme = SignatureScheme::ALL.into_iter().find(|it| it.number() == header.scheme());
    let is_signed = header.scheme() != scheme::NONE || !image.signature.is_empty();
    Ok(ImageInfo {
        version: header.version(),
        target: target(&header),
        fixed_r9: header.has(flag::FIXED_R9),
        fuel: header.has(flag::FUEL),
        suspend: header.has(flag::SUSPEND),
        sparse: header.place != 0,
        bytes: header.length,
        code_bytes: header.veneers - Header::BYTES,
        name_bytes: header.certificate - header.veneers,
        certificate_bytes: header.signature - header.certificate,
        signed_bytes: header.signature,
        ram_bytes: header.ram,
        stack_bytes: header.stack,
        stack_bytes_no_reentry: header.stack_no_reentry,
        imports: image.imports().map(item).collect(),
        exports: image
            .exports()
            .filter(|it| it.name() != planish_image::names::EXCEPTION.as_bytes())
            .map(item)
            .collect(),
        signature: is_signed.then(|| Signature { scheme, bytes: image.signature.to_vec() }),
    })
}

fn target(header: &Header) -> Option<Target> {
    let stated = (header.isa(), header.features, header.flags & flag::HARD_FLOAT);
    let abis =
        |target: Target| [FloatAbi::Soft, FloatAbi::SoftFp, FloatAbi::Hard].map(|abi| target.with_float_abi(abi));
    let is_stated =
        |&target: &Target| Core::of(target).is_ok_and(|core| (core.isa, core.features, core.flags) == stated);
    let both = |target: Target| [false, true].map(|is_strict| target.with_strict_align(is_strict));
    Target::all().flat_map(abis).flatten().flat_map(both).find(is_stated)
}
