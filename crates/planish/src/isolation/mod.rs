//! The isolation check of an object, and the making of its certificate.

mod boundary;
pub(crate) mod draft;
mod elf;

use planish_check::certificate::Policy;
use planish_check::thumb::Thumb;
use planish_check::{Certificate, Checker, Fault, Refusal};
use planish_ir::{FuncId, Symbol};
use planish_object::Contents;
use rayon::prelude::*;

pub use self::boundary::Crossing;
use self::elf::Object;
pub(crate) use self::elf::SECTION;

/// Why an object could not be checked function by function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckError {
    #[error("it is not an object from planish: {0}")]
    Format(String),
    #[error("it has no certificate; `planish compile` says when it writes none, and earlier releases wrote none")]
    NoCertificate,
    #[error("its certificate is damaged, or from a later release")]
    Unreadable,
    #[error("it is refused as a whole: {0}")]
    Refused(String),
}

/// What the check has found. The rest is the object's side of the theorem, which its host must match.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub functions: Vec<CheckedFunction>,
    pub instance_bytes: u32,
    pub stack_bytes: u32,
    /// The symbol of the one static instance.
    pub instance: Option<String>,
    pub entries: Vec<Crossing>,
    pub imports: Vec<Crossing>,
}

#[derive(Clone, Debug)]
pub struct CheckedFunction {
    pub name: String,
    pub offset: u32,
    pub refusal: Option<Refusal>,
}

/// Checks an object against the certificate in it.
pub fn check(bytes: &[u8]) -> Result<Verdict, CheckError> {
    let object = Object::parse(bytes)?;
    let certificate =
        Certificate::parse(object.certificate.ok_or(CheckError::NoCertificate)?).ok_or(CheckError::Unreadable)?;
    let refused = |fault: Fault| CheckError::Refused(fault.to_string());
    let checker = Checker::<Thumb>::new(object.image(), certificate).map_err(refused)?;
    checker.check_object().map_err(refused)?;
    let (entries, imports) = (boundary::entries(&object, &certificate)?, boundary::imports(&object, &certificate)?);
    let check = |contract| {
        let refusal = planish_certify::check_function(&checker, contract).err();
        CheckedFunction { name: object.name_at(contract.offset), offset: contract.offset, refusal }
    };
    let functions = Vec::from_iter(checker.functions()).into_par_iter().with_max_len(8).map(check).collect();
    let Policy { instance_bytes, stack_bytes, .. } = certificate.policy;
    Ok(Verdict {
        functions,
        instance_bytes,
        stack_bytes,
        instance: object.instance.map(str::to_owned),
        entries,
        imports,
    })
}

/// A function, or with no `id` the object as a whole, that has not been shown to be isolated.
pub(crate) struct Uncertified {
    pub id: Option<FuncId>,
    pub name: String,
    pub cause: String,
}

impl Uncertified {
    fn whole(cause: impl ToString) -> Uncertified {
        Uncertified { id: None, name: "planish.object".to_owned(), cause: cause.to_string() }
    }
}

/// Finds the certificate for the object that the image will become.
pub(crate) fn certify(compiled: &draft::Compiled, image: &planish_object::Image) -> Result<Vec<u8>, Vec<Uncertified>> {
    let bytes = planish_object::write_elf(image).map_err(|error| vec![Uncertified::whole(error)])?;
    let object = Object::parse(&bytes).map_err(|error| vec![Uncertified::whole(error)])?;
    let data = image
        .sections
        .iter()
        .find_map(|it| if let Contents::Code { data, .. } = &it.contents { Some(&data[..]) } else { None });
    let (draft, functions) = compiled.draft(&object.imports);
    let describe = |failure: planish_certify::Failure| match failure.function.map(|index| functions[index as usize]) {
        Some(id) => Uncertified {
            id: Some(id),
            name: compiled.program.declarations[id].name.clone(),
            cause: failure.refusal.to_string(),
        },
        None => Uncertified::whole(failure.refusal.fault),
    };
    if let Ok(path) = std::env::var("PLANISH_DUMP") {
        if !std::path::Path::new(&path).exists() {
            std::fs::write(path, &bytes).unwrap();
        }
    }
    planish_certify::certify::<Thumb>(object.image(), data.unwrap_or_default(), draft)
        .map_err(|all| all.into_iter().map(describe).collect())
}

/// Checks the finished object. `places` are those of its functions.
pub(crate) fn confirm(object: &[u8], places: &[(Symbol, u32, u32)]) -> Result<(), Vec<Uncertified>> {
    let verdict = check(object).map_err(|error| vec![Uncertified::whole(error)])?;
    let describe = |CheckedFunction { name, offset, refusal }| {
        let cause = format!("its certificate is refused: {}", refusal?);
        let id =
            places.iter().find_map(
                |&(symbol, at, _)| if let (Symbol::Func(id), true) = (symbol, at == offset) { Some(id) } else { None },
            );
        Some(Uncertified { id, name, cause })
    };
    let failures = Vec::from_iter(verdict.functions.into_iter().filter_map(describe));
    if failures.is_empty() { Ok(()) } else { Err(failures) }
}
