//! The types of `tls.rs`, for a build without that feature. None of them can be made.

use std::io::{self, Read, Write};
use std::path::Path;

pub enum Trust {}

impl Trust {
    pub fn new(_: &str, _: Option<&Path>) -> io::Result<Trust> {
        Err(io::Error::other("an address with tls:// needs tickscope's feature `tls`"))
    }

    pub fn session(&self) -> io::Result<Session> {
        match *self {}
    }
}

pub enum Session {}

impl Session {
    pub fn read(&mut self, _: &mut (impl Read + Write), _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }

    pub fn write(&mut self, _: &mut (impl Read + Write), _: &[u8]) -> io::Result<usize> {
        match *self {}
    }
}
