//! Runs each routine against the host's own arithmetic: its source in wasmi, and the SSA made of it in a
//! small interpreter.

mod arithmetic;
mod engine;
mod inputs;
mod interpreter;
mod linking;
mod memory;
mod oracle;
