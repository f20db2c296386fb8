//! The settings of each side: short ways to the usual ones, and a way in for any of rustls's.

use super::{Identity, Provider, Roots};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const HANDSHAKE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(10));
const HAS_DEFAULT_VERSIONS: &str = "`Provider::new` has checked that";

impl Provider {
    /// [`ServerConfig::new`] with this provider.
    pub fn server(&self, identity: &Identity) -> ServerConfig {
        self.server_with(identity, WebPkiClientVerifier::no_client_auth())
    }

    /// [`ServerConfig::mutual`] with this provider.
    pub fn mutual_server(&self, identity: &Identity, clients: &Roots) -> ServerConfig {
        let verifier = WebPkiClientVerifier::builder_with_provider(clients.0.clone(), self.0.clone()).build();
        self.server_with(identity, verifier.expect("`Roots` is never empty"))
    }

    fn server_with(&self, identity: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> ServerConfig {
        let build = |provider: &Provider| {
            let builder = rustls::ServerConfig::builder_with_provider(provider.0.clone());
            let builder = builder.with_safe_default_protocol_versions().expect(HAS_DEFAULT_VERSIONS);
            builder.with_client_cert_verifier(verifier.clone()).with_cert_resolver(identity.0.clone())
        };
        let whole = build(self);
        let cheap = self.without_last_resorts().map(|provider| {
            let mut cheap = build(&provider);
            cheap.session_storage = whole.session_storage.clone();
            Arc::new(cheap)
        });
        ServerConfig { cheap, ..whole.into() }
    }

    /// [`ClientConfig::new`] with this provider.
    pub fn client(&self, roots: &Roots) -> ClientConfig {
        let builder = rustls::ClientConfig::builder_with_provider(self.0.clone());
        let builder = builder.with_safe_default_protocol_versions().expect(HAS_DEFAULT_VERSIONS);
        builder.with_root_certificates(roots.0.clone()).with_no_client_auth().into()
    }
}

/// A server's settings. Clones are cheap, and share the sessions that clients may resume.
///
/// For anything else, such as a certificate for each name, convert from a [`rustls::ServerConfig`].
#[derive(Clone, Debug)]
pub struct ServerConfig {
    pub(super) rustls: Arc<rustls::ServerConfig>,
    /// The same with only the cheaper key exchanges. Each client is tried with it first.
    pub(super) cheap: Option<Arc<rustls::ServerConfig>>,
    pub(super) handshake_timeout: Option<Duration>,
}

impl ServerConfig {
    /// Shows `identity`, and asks clients for no certificate.
    pub fn new(identity: &Identity) -> ServerConfig {
        Provider::default().server(identity)
    }

    /// Shows `identity`, and requires of each client a certificate that one of `clients` vouches for.
    #[doc(alias = "RequireAndVerifyClientCert")]
    pub fn mutual(identity: &Identity, clients: &Roots) -> ServerConfig {
        Provider::default().mutual_server(identity, clients)
    }

    /// Sets the application protocols, best first. A client that offers only others is refused.
    #[must_use]
    #[doc(alias = "NextProtos")]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> ServerConfig {
        let protocols = owned(protocols);
        for config in self.cheap.iter_mut().chain([&mut self.rustls]) {
            Arc::make_mut(config).alpn_protocols = protocols.clone();
        }
        self
    }
}

/// A client's settings. Clones are cheap, and share the sessions that it may resume.
///
/// For anything else, such as a verifier of your own, convert from a [`rustls::ClientConfig`].
/// A verifier or a resolver may park. Its goroutine keeps its thread meanwhile.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub(super) rustls: Arc<rustls::ClientConfig>,
    pub(super) handshake_timeout: Option<Duration>,
}

impl ClientConfig {
    /// Trusts the servers that one of `roots` vouches for.
    pub fn new(roots: &Roots) -> ClientConfig {
        Provider::default().client(roots)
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
    ($config:ident { $($more:tt)* }) => {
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
                $config { rustls: config, handshake_timeout: HANDSHAKE_TIMEOUT, $($more)* }
            }
        }

        impl AsRef<rustls::$config> for $config {
            fn as_ref(&self) -> &rustls::$config {
                &self.rustls
            }
        }
    };
}

wraps_rustls!(ServerConfig { cheap: None });
wraps_rustls!(ClientConfig {});
