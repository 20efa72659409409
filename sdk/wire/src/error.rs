use std::fmt;

/// Why some bytes could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The bytes do not begin as a tickscope stream does.
    NotTickscope,
    /// The stream has a format version that this build cannot read.
    Version(u32),
    /// A header or a payload does not match its checksum.
    Checksum,
    /// A declared size is past its limit.
    TooLarge {
        /// What was too large, with its unit.
        what: &'static str,
        /// The declared size.
        size: u64,
        /// The largest size allowed.
        limit: u64,
    },
    /// The checksum is right but the named part makes no sense.
    Malformed(&'static str),
}

impl Error {
    /// Refuses a `size` above `limit`.
    pub fn check_limit(what: &'static str, size: u64, limit: u64) -> Result<(), Error> {
        if size > limit {
            return Err(Error::TooLarge { what, size, limit });
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NotTickscope => write!(f, "not tickscope data"),
            Error::Version(found) => write!(
                f,
                "the data has format version {found}, but this build reads up to version {}",
                crate::VERSION
            ),
            Error::Checksum => write!(f, "wrong checksum"),
            Error::TooLarge { what, size, limit } => {
                write!(f, "{size} {what} is past the limit of {limit}")
            }
            Error::Malformed(part) => write!(f, "malformed {part}"),
        }
    }
}

impl std::error::Error for Error {}
