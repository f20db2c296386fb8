//! Certificates and keys, from PEM text, files and the system.

use super::Provider;
use super::pem::{self, invalid};
use gopark_runtime::{background, blocking};
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{InconsistentKeys, RootCertStore};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

/// A bundle of all public authorities has a quarter of a MiB.
const LARGEST_FILE: u64 = 64 << 20;

/// A chain of certificates with its private key: what one side shows to the other.
#[derive(Clone, Debug)]
#[doc(alias = "Certificate")]
pub struct Identity(pub(super) Arc<SingleCertAndKey>);

impl Identity {
    /// `chain` starts with the key's own certificate. The key is RSA, ECDSA or Ed25519, and is not encrypted.
    /// [`Provider::default`] must have its curve: aws-lc-rs has P-256, P-384 and P-521.
    #[doc(alias = "X509KeyPair")]
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Identity> {
        Provider::default().identity_from_pem(chain, key)
    }

    /// Like [`Identity::from_pem`], from two files, which may be the same. Parks.
    #[doc(alias = "LoadX509KeyPair")]
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Identity> {
        Provider::default().identity_from_pem_files(chain, key)
    }
}

impl Provider {
    /// [`Identity::from_pem`] with this provider.
    pub fn identity_from_pem(&self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Identity> {
        let (chain, key) = (pem::certificates(chain.as_ref())?, pem::private_key(key.as_ref())?);
        let curve = rare_curve(key.secret_der());
        let key = self.0.key_provider.load_private_key(key).map_err(|error| match curve {
            Some(curve) => invalid(format_args!(
                "the crypto provider cannot use this {curve} key: make a P-256 key, or choose another provider"
            )),
            None => invalid(format_args!("unusable private key: {error}")),
        })?;
        let pair = CertifiedKey::new(chain, key);
        match pair.keys_match() {
            // A provider need not tell the public half of a key.
            Ok(()) | Err(rustls::Error::InconsistentKeys(InconsistentKeys::Unknown)) => {
                Ok(Identity(Arc::new(pair.into())))
            }
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(invalid("the private key does not match the first certificate"))
            }
            Err(error) => Err(invalid(format_args!("unusable certificate: {error}"))),
        }
    }

    /// [`Identity::from_pem_files`] with this provider. Parks.
    pub fn identity_from_pem_files(&self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Identity> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        self.identity_from_pem(read(chain)?, read(key)?)
            .map_err(|error| naming(format_args!("{} and {}", chain.display(), key.display()), error))
    }
}

/// The curve of a key, if it is one that providers often lack. PKCS #8 and SEC 1 both hold its object identifier.
fn rare_curve(der: &[u8]) -> Option<&'static str> {
    const CURVES: [(&str, &[u8]); 5] = [
        ("P-521", b"\x06\x05\x2b\x81\x04\x00\x23"),
        ("P-224", b"\x06\x05\x2b\x81\x04\x00\x21"),
        ("secp256k1", b"\x06\x05\x2b\x81\x04\x00\x0a"),
        ("Brainpool", b"\x06\x09\x2b\x24\x03\x03\x02\x08\x01\x01"),
        ("Ed448", b"\x30\x05\x06\x03\x2b\x65\x71"),
    ];
    CURVES.iter().find(|(_, id)| der.windows(id.len()).any(|window| window == *id)).map(|(name, _)| *name)
}

/// The authorities that one side trusts to vouch for the other. There is at least one.
#[derive(Clone, Debug)]
#[doc(alias = "CertPool")]
pub struct Roots(pub(super) Arc<RootCertStore>);

impl Roots {
    /// The system's authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. They are read once. Parks.
    ///
    /// A block that cannot be read is an error in `SSL_CERT_FILE`. In a system's folders it is reported and left out.
    #[doc(alias = "SystemCertPool")]
    pub fn system() -> io::Result<Roots> {
        static SYSTEM: OnceLock<Roots> = OnceLock::new();
        if let Some(roots) = SYSTEM.get() {
            return Ok(roots.clone());
        }
        let mut store = RootCertStore::empty();
        // A system's store often has a few that are too old to parse.
        store.add_parsable_certificates(blocking(system_certificates)?);
        if store.is_empty() {
            let why = "tls: the system has no root certificates: install ca-certificates, or set SSL_CERT_FILE";
            return Err(io::Error::new(ErrorKind::NotFound, why));
        }
        Ok(SYSTEM.get_or_init(|| Roots(Arc::new(store))).clone())
    }

    /// Every certificate in the PEM `text`.
    pub fn from_pem(text: impl AsRef<[u8]>) -> io::Result<Roots> {
        Roots(Arc::new(RootCertStore::empty())).with_pem(text)
    }

    /// Every certificate in a file. Parks.
    pub fn from_pem_file(path: impl AsRef<Path>) -> io::Result<Roots> {
        let path = path.as_ref();
        Roots::from_pem(read(path)?).map_err(|error| naming(path.display(), error))
    }

    /// These authorities, and every certificate in the PEM `text`.
    #[doc(alias = "AppendCertsFromPEM")]
    pub fn with_pem(mut self, text: impl AsRef<[u8]>) -> io::Result<Roots> {
        for certificate in pem::certificates(text.as_ref())? {
            let added = Arc::make_mut(&mut self.0).add(certificate);
            added.map_err(|error| invalid(format_args!("unusable root certificate: {error}")))?;
        }
        Ok(self)
    }
}

/// A file that `SSL_CERT_FILE` names must be sound. A system's folders may hold anything.
fn system_certificates() -> io::Result<Vec<CertificateDer<'static>>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let (mut found, mut files) = (Vec::new(), BTreeSet::<PathBuf>::new());
    let folders: Vec<PathBuf> = match (variable("SSL_CERT_FILE"), variable("SSL_CERT_DIR")) {
        #[cfg(target_os = "macos")]
        (None, None) => return Ok(rustls_native_certs::load_native_certs().certs),
        #[cfg(not(target_os = "macos"))]
        (None, None) => {
            let usual = openssl_probe::probe();
            files.extend(usual.cert_file);
            usual.cert_dir
        }
        (file, folders) => {
            if let Some(file) = file {
                found = pem::certificates(&read(file.as_ref())?).map_err(|error| naming(file.display(), error))?;
            }
            folders.iter().flat_map(env::split_paths).collect()
        }
    };
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    files.extend(entries.flat_map(|entry| entry.path().canonicalize()).filter(|path| path.is_file()));
    for (file, text) in files.iter().filter_map(|file| Some((file, read(file).ok()?))) {
        let report = |error| background::report(format_args!("a root is left out: {}", naming(file.display(), error)));
        found.extend(pem::each_certificate(&text).into_iter().flat_map(|certificate| certificate.map_err(report)));
    }
    found.sort_by(|a, b| a.as_ref().cmp(b));
    found.dedup();
    Ok(found)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // The error would spell it out.
    if path.to_string_lossy().contains("-----BEGIN") {
        return Err(io::Error::new(ErrorKind::InvalidInput, "tls: PEM text was given in place of a file's name"));
    }
    let mut text = Vec::new();
    let read = blocking(|| fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut text));
    match read.map_err(|error| naming(path.display(), error))? as u64 {
        ..=LARGEST_FILE => Ok(text),
        _ => Err(naming(path.display(), invalid(format_args!("a PEM file may have {} MiB", LARGEST_FILE >> 20)))),
    }
}

fn naming(files: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{files}: {error}"))
}
