//! The encrypted link.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};

/// Whom to trust, and under which name.
pub(super) struct Trust {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Trust {
    /// Trusts the certificates in `authorities` or, with no such file, the system's.
    pub(super) fn new(host: &str, authorities: Option<&Path>) -> io::Result<Trust> {
        let source = authorities
            .map_or("the system's certificates".into(), |path| format!("TICKSCOPE_CA={path:?}"));
        let unusable =
            |cause: &dyn std::fmt::Display| io::Error::other(format!("{source}: {cause}"));
        let trusted = match authorities {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| unusable(&error))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        #[allow(deprecated)] // It has no post-quantum key exchange, but builds in seconds.
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|_| unusable(&"there is no certificate in PEM form"))?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }))
            .with_no_client_auth();
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .map_err(|error| io::Error::other(format!("{host}: {error}")))?;
        Ok(Trust { config: config.into(), name })
    }

    pub(super) fn session(&self) -> io::Result<Session> {
        let connection = ClientConnection::new(self.config.clone(), self.name.clone());
        connection.map(|connection| Session(connection.into())).map_err(io::Error::other)
    }
}

/// The state of one connection.
pub(super) struct Session(Box<ClientConnection>);

impl Session {
    pub(super) fn read(
        &mut self,
        socket: &mut (impl Read + Write),
        room: &mut [u8],
    ) -> io::Result<usize> {
        rustls::Stream::new(&mut *self.0, socket).read(room).map_err(explained)
    }

    pub(super) fn write(
        &mut self,
        socket: &mut (impl Read + Write),
        bytes: &[u8],
    ) -> io::Result<usize> {
        rustls::Stream::new(&mut *self.0, socket).write(bytes).map_err(explained)
    }
}

/// Turns a TLS error that dialling again will not mend into a refusal with its reason.
fn explained(error: io::Error) -> io::Error {
    let reason = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(
            CertificateError::UnknownIssuer
            | CertificateError::BadSignature
            | CertificateError::Other(_),
        )) => "its certificate is not trusted; TICKSCOPE_CA names the ones to trust".into(),
        Some(Error::InvalidCertificate(flaw)) => format!("its certificate is wrong: {flaw}"),
        Some(Error::InvalidMessage(_)) => {
            "it does not speak TLS; a collector needs --tls-cert and --tls-key for that".into()
        }
        _ => return error,
    };
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}

/// Verifies a certificate as usual, except that one that is itself trusted may be an authority's.
/// `openssl req -x509` makes such certificates, and rustls alone would refuse them.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(certificate, chain, name, ocsp, now) {
            // The certificate's dates have been checked by then, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
