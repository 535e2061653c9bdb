//! Compiles a WebAssembly module in a build script, and generates safe `no_std` bindings to it.
