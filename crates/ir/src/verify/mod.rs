//! Checks the invariants that every pass may assume and must preserve.

mod body;
mod inst;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::{
    ContextSource, Convention, Data, DataContents, Declaration, FuncId, Function, Linkage, Program, Scope,
    SharedFuncrefs, Signature, TrapExit, Type,
};

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {rule}")]
pub struct VerifyError {
    /// The item and, in a body, the block and the instruction as the text form shows them.
    pub place: String,
    pub rule: &'static str,
}

/// The rule that was broken, if any.
type Checked = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(rule) }
}

fn within(checked: Checked, place: impl FnOnce() -> String) -> Result<(), VerifyError> {
    checked.map_err(|rule| VerifyError { place: place(), rule })
}

/// Checks the declarations and every body.
pub fn verify(program: &Program) -> Result<(), VerifyError> {
    let scope = program.scope();
    within(whole(program), || "the program".into())?;
    for (id, own) in &program.signatures {
        within(signature(own).and(funcrefs(scope, own, &program.signature_funcrefs[id])), || {
            format!("signature {id}")
        })?;
    }
    let mut visible = FxHashSet::default();
    let mut unique = |local: bool, name| require(local || visible.insert(name), "a visible symbol must be unique");
    for own in program.data.values() {
        within(data(scope, own).and(unique(!own.exported, &own.name)), || format!("data {:?}", own.name))?;
    }
    for (id, own) in &program.declarations {
        let checked = declaration(scope, own, program.bodies[id].is_some());
        let checked = checked.and(funcrefs(scope, &own.signature, &program.funcrefs[id]));
        within(checked.and(unique(own.linkage == Linkage::Local, &own.name)), || format!("function {:?}", own.name))?;
    }
    let bodies: Vec<_> = program.functions().collect();
    bodies
        .into_par_iter()
        .find_map_first(|(id, function)| verify_function(scope, id, function).err())
        .map_or(Ok(()), Err)
}

/// Checks one body against its declaration, in about linear time. What the entry cannot reach is ignored.
pub fn verify_function(scope: Scope, id: FuncId, function: &Function) -> Result<(), VerifyError> {
    match scope.declarations.get(id) {
        Some(declaration) => body::verify(scope, declaration, function),
        None => within(Err("a body must have a declaration"), || format!("function {id}")),
    }
}

fn whole(program: &Program) -> Checked {
    require(program.pointer.is_int(), "a pointer must be an integer")?;
    if let Some(id) = program.runtime.traps.cleanup {
        let takes_code = Signature { params: vec![Type::I32], results: Vec::new(), convention: Convention::Private };
        let cleanup = program.declarations.get(id).map(|cleanup| &cleanup.signature);
        require(cleanup == Some(&takes_code), "the trap cleanup must be a private function from an i32 to nothing")?;
    }
    match program.runtime.traps.exit {
        TrapExit::Unwind { .. } => Ok(()),
        TrapExit::Call { handler: id, .. } => {
            let takes_code = Signature { params: vec![Type::I32], results: Vec::new(), convention: Convention::C };
            let handler = program.declarations.get(id).map(|handler| &handler.signature);
            require(handler == Some(&takes_code), "the trap handler must be a C function from an i32 to nothing")
        }
    }
}

fn signature(signature: &Signature) -> Checked {
    let Signature { params, results, convention } = signature;
    require(!params.contains(&Type::Void) && !results.contains(&Type::Void), "a signature must not hold void")?;
    require(*convention != Convention::C || results.len() <= 1, "a C function must have one result at most")
}

fn data(scope: Scope, data: &Data) -> Checked {
    require(data.align.is_power_of_two(), "an alignment must be a power of two")?;
    match &data.contents {
        DataContents::Functions(entries) => {
            require(entries.iter().flatten().all(|&id| scope.declarations.is_valid(id)), "a symbol must be declared")
        }
        DataContents::Guest(_) | DataContents::Table(_) | DataContents::Reserved(_) => Ok(()),
    }
}

fn funcrefs(scope: Scope, signature: &Signature, funcrefs: &SharedFuncrefs) -> Checked {
    let fits = |flags: &[bool], types: &[Type]| {
        let are_words = flags.iter().zip(types).all(|(&is_funcref, &ty)| !is_funcref || ty == scope.pointer);
        flags.is_empty() || (flags.len() == types.len() && are_words)
    };
    let both_fit = fits(&funcrefs.params, &signature.params) && fits(&funcrefs.results, &signature.results);
    require(both_fit, "what is marked as a funcref must be a word of the signature")
}

fn declaration(scope: Scope, declaration: &Declaration, has_body: bool) -> Checked {
    signature(&declaration.signature)?;
    let Signature { params, results, convention } = &declaration.signature;
    let is_c = *convention == Convention::C;
    match declaration.linkage {
        // Dropping a local function removes its body and keeps its number.
        Linkage::Local => {}
        Linkage::Exported | Linkage::Weak => require(has_body, "an exported function must have a body")?,
        Linkage::Imported | Linkage::Runtime { .. } => require(!has_body, "an imported function must have no body")?,
    }
    require(is_c || declaration.context == ContextSource::Caller, "a private function must use its caller's context")?;
    let can_catch = is_c && *results == [Type::I32];
    require(can_catch || !declaration.catches, "a function that catches must be a C function that gives an i32")?;
    match declaration.context {
        ContextSource::Caller => Ok(()),
        ContextSource::Param(_) => require(params.first() == Some(&scope.pointer), "the context must be a pointer"),
        ContextSource::Static(id, _) => require(scope.data.is_valid(id), "a symbol must be declared"),
    }
}
