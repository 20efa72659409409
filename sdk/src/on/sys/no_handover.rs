//! Stands in where a program cannot hand files in memory to a collector.

use std::fs::File;
use std::io;

use super::Mapping;

pub(crate) fn create_memory_file() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn map_memory_file(_: usize) -> io::Result<(File, Mapping)> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) enum Holder {}

impl Holder {
    pub(crate) fn connect(_: &str) -> io::Result<Holder> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn send(self, _: &[u8], _: &[&File]) -> io::Result<()> {
        match self {}
    }
}
