//! How a program and a collector show each other that they know the token, which neither ever sends.

use hmac_sha256::HMAC;

/// Who gives a proof. Each has its own, so that one cannot be sent back as the other.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Prover {
    Program,
    Collector,
}

/// The random texts that the two sides have chosen for one connection.
#[derive(Clone, Copy)]
pub struct Challenges<'a> {
    /// The one in the program's Hello.
    pub program: &'a str,
    /// The collector's.
    pub collector: &'a str,
}

impl Challenges<'_> {
    fn message(self, prover: Prover) -> Vec<u8> {
        crate::meta::encode(&(prover as u8, self.program, self.collector))
    }

    /// The proof that one side gives.
    pub fn proof(self, prover: Prover, token: &str) -> [u8; 32] {
        HMAC::mac(self.message(prover), token)
    }

    /// Whether a proof is right. The time that this takes tells nothing of the right one.
    pub fn accepts(self, prover: Prover, token: &str, proof: &[u8; 32]) -> bool {
        HMAC::verify(self.message(prover), token, proof)
    }
}
