//! Errors that say why a handshake failed.

use rustls::{AlertDescription, CertificateError, InvalidMessage};
use std::io::{self, ErrorKind};
use std::{error, fmt};

#[derive(Debug)]
struct Failure(rustls::Error);

pub(super) fn failure(error: rustls::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, Failure(error))
}

/// What rustls found wrong, if that is where `error` comes from. Its kind is then `InvalidData`.
///
/// ```
/// use gopark::net::tls::{rustls, rustls_error};
///
/// fn is_bad_certificate(error: &std::io::Error) -> bool {
///     matches!(rustls_error(error), Some(rustls::Error::InvalidCertificate(_)))
/// }
/// ```
pub fn rustls_error(error: &io::Error) -> Option<&rustls::Error> {
    let mut cause: &(dyn error::Error + 'static) = error;
    loop {
        cause = match (cause.downcast_ref(), cause.downcast_ref::<io::Error>()) {
            (Some(Failure(found)), _) => return Some(found),
            // Its `source` would skip what it wraps.
            (None, Some(wrapper)) => wrapper.get_ref()?,
            (None, None) => cause.source()?,
        };
    }
}

impl Failure {
    /// Plain words for the common errors that rustls only names.
    fn explanation(&self) -> Option<&'static str> {
        use AlertDescription::{
            BadCertificate, CertificateExpired, CertificateRequired, CertificateUnknown, UnknownCA,
        };
        use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage as Malformed};
        Some(match &self.0 {
            InvalidCertificate(CertificateError::UnknownIssuer) => {
                "the certificate is signed by an unknown authority, or an intermediate certificate is missing"
            }
            InvalidCertificate(CertificateError::BadSignature) => "the certificate's signature is not its issuer's",
            // rustls has no variant for this, and keeps the verifier's error private.
            InvalidCertificate(CertificateError::Other(cause))
                if format!("{cause:?}").contains("CaUsedAsEndEntity") =>
            {
                "the certificate is an authority's (CA:TRUE), so it cannot also be a server's or a client's"
            }
            InvalidCertificate(
                CertificateError::UnsupportedSignatureAlgorithmContext { .. }
                | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            ) => "the chain has a signature that the crypto provider cannot check, such as SHA-1",
            AlertReceived(CertificateRequired) => "the peer requires a certificate",
            AlertReceived(BadCertificate | CertificateExpired | CertificateUnknown | UnknownCA) => {
                "the peer rejected our certificate"
            }
            Malformed(InvalidMessage::InvalidContentType) => "the peer does not seem to speak TLS",
            _ => return None,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.explanation() {
            Some(explanation) => write!(f, "tls: {explanation} ({})", self.0),
            None => write!(f, "tls: {}", self.0),
        }
    }
}

impl error::Error for Failure {}
