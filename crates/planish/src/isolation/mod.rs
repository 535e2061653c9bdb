//! The isolation check of an object. `draft` and `prove` make its certificate, and are not trusted.

mod architecture;
mod boundary;
pub(crate) mod draft;
mod elf;
mod fixed;
mod image;
mod items;
pub(crate) mod prove;
mod routines;
mod sections;

use planish_check::certificate::flag;
use planish_check::isa::Isa;
use planish_check::{Certificate, Checker, Fault, Refusal};

use self::architecture::{Architecture, with_lifter};
pub use self::boundary::Crossing;
use self::elf::Object;
pub(crate) use self::elf::SECTION;
use self::sections::File;

/// Why an object could not be checked function by function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckError {
    #[error("it is not an object from planish: {0}")]
    Format(String),
    #[error("it has no certificate: it was compiled with --bounds none, or by a release that wrote none")]
    NoCertificate,
    #[error("it has no certificate: it was compiled with --no-certificate")]
    ImageWithoutCertificate,
    #[error("its certificate is damaged, or from another release")]
    Unreadable,
    #[error("it is refused as a whole: {0}")]
    Refused(String),
}

/// What the check has found. The rest is the object's side of the theorem, which its host must match.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub functions: Vec<CheckedFunction>,
    pub instance_bytes: u32,
    /// The symbol of the one static instance.
    pub instance: Option<String>,
    /// Without what the C library takes.
    pub stack_bytes: u32,
    /// What a device needs to repeat the check. Only an image says.
    pub scratch_bytes: Option<u32>,
    /// The bytes of the fixed runtime, which are matched and not proved.
    pub runtime_bytes: u64,
    /// The parts of the instance that point outside its fields.
    pub items: Vec<String>,
    pub entries: Vec<Crossing>,
    pub imports: Vec<Crossing>,
}

#[derive(Clone, Debug)]
pub struct CheckedFunction {
    pub name: String,
    pub offset: u32,
    /// Whether each of its loops takes fuel.
    pub is_metered: bool,
    pub refusal: Option<Refusal>,
}

/// Checks an object or an image against the certificate in it.
pub fn check(bytes: &[u8]) -> Result<Verdict, CheckError> {
    if planish_image::Image::has_magic(bytes) {
        return image::check(bytes);
    }
    let file = File::parse(bytes)?;
    if file.sections.iter().all(|section| section.name != SECTION) {
        return Err(CheckError::NoCertificate);
    }
    with_lifter!(file.architecture, I => check_as::<I>(&Object::new(&file)?))
}

fn check_as<I: Isa + Sync>(object: &Object) -> Result<Verdict, CheckError> {
    let certificate = object.certificate.and_then(Certificate::parse).ok_or(CheckError::Unreadable)?;
    let (refused, architecture) = (|fault: Fault| CheckError::Refused(fault.to_string()), object.architecture);
    let checker = Checker::<I>::new(object.image(), certificate).map_err(refused)?;
    checker.check_object().map_err(refused)?;
    let items = items::recognize(&certificate, architecture).ok_or_else(|| refused(Fault::Contract))?;
    let judge = routines::Judge { certificate: &certificate, image: object.image(), architecture, items: &items };
    let (entries, imports) = (boundary::entries(object, &judge)?, boundary::imports(object, &judge)?);
    let functions = planish_certify::check_functions(&checker).into_iter().map(|(contract, result)| CheckedFunction {
        name: object.name_at(contract.offset),
        offset: contract.offset,
        is_metered: contract.has(flag::METERED),
        refusal: result.err(),
    });
    Ok(Verdict {
        functions: functions.collect(),
        instance_bytes: checker.instance_bytes.saturating_add(certificate.policy.suspended_bytes),
        instance: object.instance.map(str::to_owned),
        stack_bytes: certificate.policy.stack_bytes,
        scratch_bytes: None,
        runtime_bytes: object.runtime_bytes,
        items: items.iter().map(ToString::to_string).collect(),
        entries,
        imports,
    })
}
