//! The collector's side of an encrypted link.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

#[derive(Args)]
#[group(skip)]
pub(crate) struct TlsOptions {
    /// Take only encrypted links, with this certificate and its chain, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of that certificate, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl TlsOptions {
    /// `None` for a collector that takes plain links.
    pub(crate) fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) else {
            return Ok(None);
        };
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read a certificate from {}", certificate.display()))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read a private key from {}", key.display()))?;
        #[allow(deprecated)] // It has no post-quantum key exchange, but builds in seconds.
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, secret)
            .map_err(|error| {
                let (certificate, key) = (certificate.display(), key.display());
                match error {
                    rustls::Error::General(_) => anyhow!(
                        "the key {key} cannot be used; it must be ECDSA on P-256 or P-384, Ed25519, or RSA of 2,048 to 4,096 bits"
                    ),
                    rustls::Error::InvalidCertificate(_) => anyhow!(
                        "the certificate in {certificate} cannot be used; it must be of version 3, with a subjectAltName"
                    ),
                    _ => anyhow!("{certificate} holds no certificate for the key {key}"),
                }
            })?;
        Ok(Some(Arc::new(config).into()))
    }
}
