//! The settings of each side: short ways to the usual ones, and a way in for any of rustls's.

use super::{Identity, Roots};
use rustls::crypto::{CryptoProvider, ring};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const HANDSHAKE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(10));
const HAS_DEFAULT_VERSIONS: &str = "ring has cipher suites for TLS 1.2 and 1.3";

/// Named each time, since the process's default is ambiguous once another crate enables a second provider.
#[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange, as docs/tls.md says")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    // The provider's own order starts with P-384, which costs several times as much as the rest of a handshake.
    let kx_groups = vec![ring::kx_group::X25519, ring::kx_group::SECP256R1, ring::kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..ring::default_provider() })
}

/// A server's settings. Clones are cheap, and share the sessions that clients may resume.
///
/// For anything else, such as a certificate for each name, convert from a [`rustls::ServerConfig`].
#[derive(Clone, Debug)]
pub struct ServerConfig {
    pub(super) rustls: Arc<rustls::ServerConfig>,
    pub(super) handshake_timeout: Option<Duration>,
}

impl ServerConfig {
    /// Shows `identity`, and asks clients for no certificate.
    pub fn new(identity: &Identity) -> ServerConfig {
        ServerConfig::with_verifier(identity, WebPkiClientVerifier::no_client_auth())
    }

    /// Shows `identity`, and requires of each client a certificate that one of `clients` vouches for.
    #[doc(alias = "RequireAndVerifyClientCert")]
    pub fn mutual(identity: &Identity, clients: &Roots) -> ServerConfig {
        let verifier = WebPkiClientVerifier::builder_with_provider(clients.0.clone(), provider()).build();
        ServerConfig::with_verifier(identity, verifier.expect("`Roots` is never empty"))
    }

    fn with_verifier(identity: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> ServerConfig {
        let builder = rustls::ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().expect(HAS_DEFAULT_VERSIONS);
        builder.with_client_cert_verifier(verifier).with_cert_resolver(identity.0.clone()).into()
    }

    /// Sets the application protocols, best first. A client that offers only others is refused.
    #[must_use]
    #[doc(alias = "NextProtos")]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> ServerConfig {
        Arc::make_mut(&mut self.rustls).alpn_protocols = owned(protocols);
        self
    }
}

/// A client's settings. Clones are cheap, and share the sessions that it may resume.
///
/// For anything else, such as a verifier of your own, convert from a [`rustls::ClientConfig`].
#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub(super) rustls: Arc<rustls::ClientConfig>,
    pub(super) handshake_timeout: Option<Duration>,
}

impl ClientConfig {
    /// Trusts the servers that one of `roots` vouches for.
    pub fn new(roots: &Roots) -> ClientConfig {
        let builder = rustls::ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().expect(HAS_DEFAULT_VERSIONS);
        builder.with_root_certificates(roots.0.clone()).with_no_client_auth().into()
    }

    /// Trusts [`Roots::system`]. Parks.
    pub fn system() -> io::Result<ClientConfig> {
        Roots::system().map(|roots| ClientConfig::new(&roots))
    }

    /// Shows `identity` to a server that asks for a certificate.
    #[must_use]
    pub fn with_identity(mut self, identity: &Identity) -> ClientConfig {
        Arc::make_mut(&mut self.rustls).client_auth_cert_resolver = identity.0.clone();
        self
    }

    /// Sets the application protocols to offer, best first.
    #[must_use]
    #[doc(alias = "NextProtos")]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> ClientConfig {
        Arc::make_mut(&mut self.rustls).alpn_protocols = owned(protocols);
        self
    }
}

fn owned(protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    protocols.into_iter().map(|protocol| protocol.as_ref().to_vec()).collect()
}

macro_rules! wraps_rustls {
    ($config:ident) => {
        impl $config {
            /// Sets how long a handshake may take: 10 seconds by default. It then gives `TimedOut`, and the
            /// connection is closed. `None` is no limit.
            #[must_use]
            #[doc(alias = "TLSHandshakeTimeout")]
            pub fn with_handshake_timeout(self, limit: impl Into<Option<Duration>>) -> $config {
                $config { handshake_timeout: limit.into(), ..self }
            }
        }

        impl From<rustls::$config> for $config {
            fn from(config: rustls::$config) -> $config {
                Arc::new(config).into()
            }
        }

        impl From<Arc<rustls::$config>> for $config {
            fn from(config: Arc<rustls::$config>) -> $config {
                $config { rustls: config, handshake_timeout: HANDSHAKE_TIMEOUT }
            }
        }

        impl AsRef<rustls::$config> for $config {
            fn as_ref(&self) -> &rustls::$config {
                &self.rustls
            }
        }
    };
}

wraps_rustls!(ServerConfig);
wraps_rustls!(ClientConfig);
