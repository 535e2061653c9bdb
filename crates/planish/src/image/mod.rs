//! Loadable images, and the loader that a firmware links for them.

mod host;
mod inspect;
mod keys;
mod link;
pub(crate) mod loader;
pub(crate) mod port;
mod sign;
mod write;

pub(crate) use host::describe;
pub use host::{Host, HostOptions, HostParts, host, host_parts};
pub use inspect::{ImageError, ImageInfo, ImageItem, Signature, inspect};
pub(crate) use keys::check_against_host;
pub(crate) use link::Linked;
pub use sign::{KeyError, SignatureScheme, SigningKey};
pub(crate) use write::{check_options, write};
