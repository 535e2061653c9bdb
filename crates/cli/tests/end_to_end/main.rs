//! Tests of the `planish` command as users run it. They are one binary, because linking is slow.

mod c_programs;
mod flags;
mod inputs;
mod objects;
mod running;
mod scripts;
mod suites;
mod support;
