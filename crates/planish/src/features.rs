//! The WebAssembly proposals that a module may use.

use std::str::FromStr;

use planish_wasm::{Config, WasmFeatures};

use crate::OptionError;

/// Every proposal that has a name, supported or not.
const PROPOSALS: [(&str, WasmFeatures); 20] = [
    ("mutable-global", WasmFeatures::MUTABLE_GLOBAL),
    ("sign-extension", WasmFeatures::SIGN_EXTENSION),
    ("saturating-float-to-int", WasmFeatures::SATURATING_FLOAT_TO_INT),
    ("multi-value", WasmFeatures::MULTI_VALUE),
    ("bulk-memory", WasmFeatures::BULK_MEMORY),
    ("reference-types", WasmFeatures::REFERENCE_TYPES),
    ("simd", WasmFeatures::SIMD),
    ("relaxed-simd", WasmFeatures::RELAXED_SIMD),
    ("tail-call", WasmFeatures::TAIL_CALL),
    ("memory64", WasmFeatures::MEMORY64),
    ("multi-memory", WasmFeatures::MULTI_MEMORY),
    ("custom-page-sizes", WasmFeatures::CUSTOM_PAGE_SIZES),
    ("extended-const", WasmFeatures::EXTENDED_CONST),
    ("wide-arithmetic", WasmFeatures::WIDE_ARITHMETIC),
    ("threads", WasmFeatures::THREADS),
    ("exceptions", WasmFeatures::EXCEPTIONS),
    ("legacy-exceptions", WasmFeatures::LEGACY_EXCEPTIONS),
    ("function-references", WasmFeatures::FUNCTION_REFERENCES),
    // wasmparser has one flag for these two. The second adds that of a later proposal, so that it is never on.
    ("recursive-types", WasmFeatures::GC),
    ("gc", WasmFeatures::GC.union(WasmFeatures::CUSTOM_DESCRIPTORS)),
];

/// A set of WebAssembly proposals. The default is all that planish supports.
///
/// ```
/// let features: planish::Features = "-multi-value,+bulk-memory".parse()?;
/// assert!(features.names().all(|name| name != "multi-value"));
/// # Ok::<(), planish::OptionError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features(pub(crate) WasmFeatures);

impl Default for Features {
    fn default() -> Features {
        Features(Config::SUPPORTED_FEATURES)
    }
}

impl Features {
    /// Applies a list such as `-multi-value,+bulk-memory`, from left to right. A name with no sign is turned on.
    pub fn changed_by(mut self, list: &str) -> Result<Features, OptionError> {
        let refuse = |why: String| {
            let supported = Features::default().names().collect::<Vec<_>>().join(", ");
            OptionError(format!("{why}; the supported features are {supported}"))
        };
        for change in list.split(',').map(str::trim).filter(|change| !change.is_empty()) {
            let on = !change.starts_with('-');
            let name = change.strip_prefix(['+', '-']).unwrap_or(change);
            let Some(&(_, flags)) = PROPOSALS.iter().find(|(known, _)| *known == name) else {
                return Err(refuse(format!("unknown feature {name:?}")));
            };
            if on && !Config::SUPPORTED_FEATURES.contains(flags) {
                return Err(refuse(format!("the feature {name} is not supported")));
            }
            if Config::SUPPORTED_FEATURES.contains(flags) {
                self.0.set(flags, on);
            }
        }
        Ok(self)
    }

    /// The proposals that are on.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        PROPOSALS.into_iter().filter(move |&(_, flags)| self.0.contains(flags)).map(|(name, _)| name)
    }
}

impl FromStr for Features {
    type Err = OptionError;

    /// The default, [changed by](Features::changed_by) a list.
    fn from_str(list: &str) -> Result<Features, OptionError> {
        Features::default().changed_by(list)
    }
}
