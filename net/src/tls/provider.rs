//! `Provider`: whose cryptography is used, and which of its key exchanges come first.

use super::pem::invalid;
use rustls::NamedGroup::{X448, X25519, secp256r1, secp384r1, secp521r1};
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use std::io;
use std::sync::Arc;

/// The cryptography behind identities and configs, for a program that chooses it for each.
///
/// [`Identity`](super::Identity), [`ServerConfig`](super::ServerConfig) and [`ClientConfig`](super::ClientConfig)
/// have constructors that use [`Provider::default`]. The methods here are the same with a provider of your choice.
///
/// A rustls server prefers P-384 to X25519, which costs most clients a second round trip. So where a provider lists a
/// large curve after a small one, the server configs that are made here keep it for clients that have nothing else. A
/// config that you convert from rustls's chooses as rustls does.
///
/// ```no_run
/// use gopark::net::tls::{Provider, Roots, rustls::crypto::CryptoProvider};
///
/// # fn example(fips: CryptoProvider) -> std::io::Result<()> {
/// let provider = Provider::new(fips)?;
/// let server = provider.server(&provider.identity_from_pem_files("cert.pem", "key.pem")?);
/// let client = provider.client(&Roots::system()?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Provider(pub(super) Arc<CryptoProvider>);

impl Provider {
    /// Gives `InvalidData` if its cipher suites and key exchanges make up neither TLS 1.2 nor 1.3.
    pub fn new(provider: impl Into<Arc<CryptoProvider>>) -> io::Result<Provider> {
        let provider = provider.into();
        match rustls::ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions() {
            Ok(_) => Ok(Provider(provider)),
            Err(error) => Err(invalid(format_args!("unusable crypto provider: {error}"))),
        }
    }

    /// This provider without the large curves that it lists after a small one, if there are any.
    ///
    /// A rustls server ignores the order. It takes a large curve whenever both ends have one, which costs most
    /// clients a second round trip, and the server several times the work.
    pub(super) fn without_last_resorts(&self) -> Option<Provider> {
        let groups = &self.0.kx_groups;
        let small = groups.iter().position(|group| matches!(group.name(), X25519 | secp256r1))?;
        let (before, after) = groups.split_at(small);
        let kx_groups: Vec<_> = before.iter().chain(after.iter().filter(|&&group| !is_large(group))).copied().collect();
        let is_shorter = kx_groups.len() < groups.len();
        is_shorter.then(|| Provider::new(CryptoProvider { kx_groups, ..(*self.0).clone() }).ok())?
    }
}

fn is_large(group: &dyn SupportedKxGroup) -> bool {
    matches!(group.name(), secp384r1 | secp521r1 | X448)
}

impl Default for Provider {
    /// The one that the program has given to [`CryptoProvider::install_default`] by now, or else aws-lc-rs. Its large
    /// curves come last: rustls lists P-384 before X25519, which costs a fraction as much.
    ///
    /// # Panics
    /// If that one is of no use to [`Provider::new`].
    fn default() -> Provider {
        let installed = CryptoProvider::get_default();
        let mut provider = installed.map_or_else(aws_lc_rs::default_provider, |installed| (**installed).clone());
        provider.kx_groups.sort_by_key(|&group| is_large(group));
        Provider::new(provider).unwrap_or_else(|error| panic!("the process's default: {error}"))
    }
}

impl AsRef<CryptoProvider> for Provider {
    fn as_ref(&self) -> &CryptoProvider {
        &self.0
    }
}
