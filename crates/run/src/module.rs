//! A module compiled for a batch.

use std::panic::catch_unwind;

use planish::tooling::{self, Compilation, Extras, Locator};
use planish::{Artifacts, Options};
use planish_wasm::{Abi, FuncType, Interface, ItemType};

use crate::{Error, image, sections};

/// The bytes of memory and the table elements to reserve for a module's growth. `None` keeps the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    pub memory: Option<u64>,
    pub table: Option<u32>,
    /// The bytes for the whole instance, if its memory is to be sparse.
    pub sparse: Option<u32>,
}

/// The side on which an instance touches memory that cannot be accessed, so that even a read there faults. On the other
/// side canaries come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Below,
    Above,
}

#[derive(Clone, Debug)]
pub struct Module {
    pub wasm: Vec<u8>,
    pub artifacts: Artifacts,
    /// It has the module's own import and export names, even if the object was compiled with numbered ones.
    pub interface: Interface,
    pub locator: Option<Locator>,
    /// For code that is not trusted, under the instance ABI. It also brings fences round mapped memories, and canaries
    /// in the caller's frame and after each result. No two fenced instances may live at once.
    pub fence: Option<Fence>,
    /// Whether its calls are suspended at random and resumed, with fuel that never ends. So it is for a test with `--suspend`.
    pub is_interrupted: bool,
    /// If present, the module runs as this image. The artifacts then have the loader's object and header.
    pub image: Option<Vec<u8>>,
    options: Options,
    extras: Extras,
}

impl Module {
    /// Compiles text or binary for a test, in which code that had to keep its checks is a failure.
    pub fn compile(input: &[u8], options: Options) -> Result<Module, Error> {
        Module::compile_with(input, options, Extras::default())?.for_test()
    }

    fn for_test(self) -> Result<Module, Error> {
        match self.artifacts.warnings.iter().find(|warning| warning.contains(tooling::UNCERTIFIED)) {
            Some(warning) => Err(Error::Uncertified(warning.clone())),
            None => Ok(Module { is_interrupted: self.interface.suspension.is_some(), ..self }),
        }
    }

    /// A panic in the compiler fails this module alone, so that a batch goes on.
    pub fn compile_with(input: &[u8], options: Options, extras: Extras) -> Result<Module, Error> {
        catch_unwind(|| Module::compile_unguarded(input, options, extras)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(Error::Panic(message.unwrap_or("no message").to_owned()))
        })
    }

    fn compile_unguarded(input: &[u8], options: Options, extras: Extras) -> Result<Module, Error> {
        let Compilation { mut artifacts, mut interface, mut locator, .. } = tooling::compile(input, &options, extras)?;
        let wasm = tooling::to_binary(input)?.into_owned();
        if interface.abi == Abi::Direct {
            // The module's own names are symbols here, and would clash with other modules' and the driver's.
            let numbered = tooling::compile(&sections::with_numbered_names(&wasm, &interface), &options, extras)?;
            (artifacts, locator) = (numbered.artifacts, numbered.locator);
            let named = std::mem::replace(&mut interface, numbered.interface);
            interface.imports.iter_mut().zip(named.imports).for_each(|(import, own)| import.field = own.field);
            interface.exports.iter_mut().zip(named.exports).for_each(|(export, own)| export.name = own.name);
        }
        Ok(Module {
            wasm,
            artifacts,
            interface,
            locator,
            fence: None,
            is_interrupted: false,
            image: None,
            options,
            extras,
        })
    }

    /// Recompiles the module with this capacity, unless that is the default.
    pub fn reserve(&mut self, capacity: Capacity) -> Result<(), Error> {
        if capacity != Capacity::default() {
            let options = capacity.memory.into_iter().fold(self.options.clone(), Options::memory);
            let options = capacity.sparse.into_iter().fold(options, Options::sparse);
            *self = Module::compile_with(
                &self.wasm,
                capacity.table.into_iter().fold(options, Options::table),
                self.extras,
            )?
            .for_test()?;
        }
        Ok(())
    }

    /// Recompiles the module with these [`Options::link`]s, and perhaps as [`Options::linkable`], if that changes anything.
    pub fn link(&mut self, links: &[String], is_linkable: bool) -> Result<(), Error> {
        if is_linkable || !links.is_empty() {
            let options = links.iter().fold(self.options.clone().linkable(is_linkable), Options::link);
            *self = Module::compile_with(&self.wasm, options, self.extras)?.for_test()?;
        }
        Ok(())
    }

    /// Makes the module run as an image. It must import only functions, and share no memory, table or funcref.
    pub fn make_image(&mut self) -> Result<(), Error> {
        let mut module = self.clone();
        image::convert(&mut module, self.options.clone())?;
        *self = module.for_test()?;
        Ok(())
    }

    /// The index and the type of an exported function.
    pub fn function(&self, name: &str) -> Option<(usize, &FuncType)> {
        let index = self.export(name)?;
        match &self.interface.exports[index].ty {
            ItemType::Function(ty) => Some((index, ty)),
            ItemType::Memory(_) | ItemType::Table(_) | ItemType::Tag(_) | ItemType::Global(_) => None,
        }
    }

    pub fn export(&self, name: &str) -> Option<usize> {
        self.interface.exports.iter().position(|export| export.name == name)
    }
}
