//! Tests of the `planish` command as users run it. They are one binary, because linking is slow.

mod boards;
mod build_systems;
mod c_programs;
mod debugging;
mod dense;
mod flags;
mod help;
mod inputs;
mod limits;
mod linux;
mod objects;
mod proposals;
mod ram;
mod real_programs;
mod report;
mod running;
mod sandbox;
mod scripts;
mod suites;
mod support;
mod tutorial;
mod vectors;
mod verify;
mod wasi;
