//! Runs the real collector against a real program, with nothing that only one system has.
//!
//! The collector must be built first, into the same folder. `docs/systems.md` has the commands.

mod capturing;
mod endings;
mod lab;
mod querying;
