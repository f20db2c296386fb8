//! Certificates and keys, from PEM text, files and the system.

use gopark_runtime::blocking;
use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// A chain of certificates with its private key: what one side shows to the other.
#[derive(Clone, Debug)]
#[doc(alias = "Certificate")]
pub struct Identity(pub(super) Arc<SingleCertAndKey>);

impl Identity {
    /// `chain` starts with the key's own certificate. The key is RSA, ECDSA or Ed25519, and is not encrypted.
    #[doc(alias = "X509KeyPair")]
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Identity> {
        let chain = certificates(chain.as_ref())?;
        let key = PrivateKeyDer::from_pem_slice(key.as_ref()).map_err(|error| match error {
            pem::Error::NoItemsFound => invalid("found no unencrypted private key in PEM form"),
            error => invalid(format_args!("bad PEM: {error}")),
        })?;
        let pair = CertifiedKey::from_der(chain, key, &super::config::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => invalid("the private key does not match the first certificate"),
            error => invalid(format_args!("unusable certificate or key: {error}")),
        })?;
        Ok(Identity(Arc::new(pair.into())))
    }

    /// Like [`Identity::from_pem`], from two files, which may be the same. Parks.
    #[doc(alias = "LoadX509KeyPair")]
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Identity> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        Identity::from_pem(read(chain)?, read(key)?)
            .map_err(|error| naming(format_args!("{} and {}", chain.display(), key.display()), error))
    }
}

/// The authorities that one side trusts to vouch for the other. There is at least one.
#[derive(Clone, Debug)]
#[doc(alias = "CertPool")]
pub struct Roots(pub(super) Arc<RootCertStore>);

impl Roots {
    /// The system's authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. They are read once. Parks.
    #[doc(alias = "SystemCertPool")]
    pub fn system() -> io::Result<Roots> {
        static SYSTEM: OnceLock<Roots> = OnceLock::new();
        if let Some(roots) = SYSTEM.get() {
            return Ok(roots.clone());
        }
        let found = blocking(rustls_native_certs::load_native_certs);
        let mut store = RootCertStore::empty();
        // A system's store often has a few that are too old to parse.
        store.add_parsable_certificates(found.certs);
        if store.is_empty() {
            let cause = found
                .errors
                .first()
                .map_or("install ca-certificates, or set SSL_CERT_FILE".into(), ToString::to_string);
            return Err(io::Error::new(
                ErrorKind::NotFound,
                format!("tls: the system has no root certificates: {cause}"),
            ));
        }
        Ok(SYSTEM.get_or_init(|| Roots(Arc::new(store))).clone())
    }

    /// Every certificate in `pem`.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> io::Result<Roots> {
        Roots(Arc::new(RootCertStore::empty())).with_pem(pem)
    }

    /// Every certificate in a file. Parks.
    pub fn from_pem_file(path: impl AsRef<Path>) -> io::Result<Roots> {
        let path = path.as_ref();
        Roots::from_pem(read(path)?).map_err(|error| naming(path.display(), error))
    }

    /// These authorities, and every certificate in `pem`.
    #[doc(alias = "AppendCertsFromPEM")]
    pub fn with_pem(mut self, pem: impl AsRef<[u8]>) -> io::Result<Roots> {
        for certificate in certificates(pem.as_ref())? {
            let added = Arc::make_mut(&mut self.0).add(certificate);
            added.map_err(|error| invalid(format_args!("unusable root certificate: {error}")))?;
        }
        Ok(self)
    }
}

fn certificates(pem: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(invalid("found no certificate in PEM form")),
        Ok(found) => Ok(found),
        Err(error) => Err(invalid(format_args!("bad PEM: {error}"))),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    blocking(|| std::fs::read(path)).map_err(|error| naming(path.display(), error))
}

fn invalid(why: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("tls: {why}"))
}

fn naming(files: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{files}: {error}"))
}
