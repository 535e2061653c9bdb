//! Finds the certificate for a compile, and checks the object that carries it.

use planish_ir::{FuncId, Symbol};
use planish_object::Contents;

use super::architecture::{Architecture, with_lifter};
use super::draft::Compiled;
use super::elf::{Import, Object};
use super::sections::File;
use super::{CheckedFunction, check};
use crate::image::Linked;
use crate::image::port::with_port;

/// A function, or with no `id` the object as a whole, that has not been shown to be isolated.
pub struct Uncertified {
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
pub fn certify(compiled: &Compiled, image: &planish_object::Image) -> Result<Vec<u8>, Vec<Uncertified>> {
    let bytes = planish_object::write_elf(image).map_err(|error| vec![Uncertified::whole(error)])?;
    let object =
        File::parse(&bytes).and_then(|file| Object::new(&file)).map_err(|error| vec![Uncertified::whole(error)])?;
    certify_as(compiled, image, &object)
}

/// Finds the certificate for the code of a loadable image, which `linked` has made of `image`.
pub fn certify_linked(
    compiled: &Compiled,
    image: &planish_object::Image,
    linked: &Linked,
) -> Result<Vec<u8>, Vec<Uncertified>> {
    let imports = linked.called.iter().map(|name| Import { name, routine: None }).collect();
    let object = with_port!(linked.isa, P => {
        Object::bare(Architecture::of_lifter::<P>(), planish_boundary::code::<P>(&linked.code, linked.veneers, linked.features), imports)
    });
    certify_as(compiled, image, &object.expect("each core has a port"))
}

fn certify_as(
    compiled: &Compiled,
    image: &planish_object::Image,
    object: &Object,
) -> Result<Vec<u8>, Vec<Uncertified>> {
    let data = image
        .sections
        .iter()
        .find_map(|it| if let Contents::Code { data, .. } = &it.contents { Some(&data[..]) } else { None });
    let (draft, functions) = compiled.draft(object);
    let describe = |failure: planish_certify::Failure| match failure.function.map(|index| functions[index as usize]) {
        Some(id) => Uncertified {
            id: Some(id),
            name: compiled.program.declarations[id].name.clone(),
            cause: failure.refusal.to_string(),
        },
        None => Uncertified::whole(failure.refusal.fault),
    };
    with_lifter!(object.architecture, I => planish_certify::certify::<I>(object.image(), data.unwrap_or_default(), draft))
        .map_err(|all| all.into_iter().map(describe).collect())
}

/// Checks the finished object or image. `places` are those of its functions.
pub fn confirm(object: &[u8], places: &[(Symbol, u32, u32)]) -> Result<(), Vec<Uncertified>> {
    let verdict = check(object).map_err(|error| vec![Uncertified::whole(error)])?;
    let describe = |CheckedFunction { name, offset, refusal, .. }| {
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
