//! `dial` and `TlsDialer`.

use super::stream::parse_name;
use super::{ClientConfig, TlsStream};
use crate::Dialer;
use crate::dial::{explained, within};
use gopark_runtime::context::Context;
use std::io;
use std::time::Duration;

/// Connects as [`net::dial`](crate::dial) does, and makes the handshake. The server's certificate must
/// be for the host in `address`. Parks.
///
/// ```no_run
/// use gopark::net::tls::{self, ClientConfig};
///
/// let conn = tls::dial("tcp", "localhost:7443", &ClientConfig::system()?)?;
/// # std::io::Result::Ok(())
/// ```
pub fn dial(network: &str, address: &str, config: &ClientConfig) -> io::Result<TlsStream> {
    TlsDialer::new(config).dial(network, address)
}

/// Options for [`dial`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TlsDialer {
    config: ClientConfig,
    dialer: Dialer,
    server_name: Option<String>,
    timeout: Option<Duration>,
}

impl TlsDialer {
    /// The default [`Dialer`], and no time-out but the config's for the handshake.
    pub fn new(config: &ClientConfig) -> TlsDialer {
        TlsDialer { config: config.clone(), dialer: Dialer::new(), server_name: None, timeout: None }
    }

    /// What makes the connection. Its own time-out does not cover the handshake.
    #[doc(alias = "NetDialer")]
    pub fn dialer(self, dialer: Dialer) -> Self {
        TlsDialer { dialer, ..self }
    }

    /// The name that the certificate must be for, in place of the address's host. A Unix socket needs one.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        TlsDialer { server_name: Some(name.into()), ..self }
    }

    /// Limits each dial, with its handshake. It then gives `TimedOut`. Zero is no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        TlsDialer { timeout: (!timeout.is_zero()).then_some(timeout), ..self }
    }

    /// [`dial`] with these options. Parks.
    pub fn dial(&self, network: &str, address: &str) -> io::Result<TlsStream> {
        self.dial_context(&Context::background(), network, address)
    }

    /// Like [`TlsDialer::dial`], but fails when `context` ends. A connection that is made outlives it. Parks.
    pub fn dial_context(&self, context: &Context, network: &str, address: &str) -> io::Result<TlsStream> {
        let name = parse_name(self.server_name.as_deref().unwrap_or_else(|| host_of(address)))?;
        let dialed = within(self.timeout, context, |context| {
            let stream =
                TlsStream::client_for(self.dialer.dial_within(context, network, address)?, name, &self.config)?;
            stream.handshake_context(context).map(|()| stream)
        });
        explained(network, address, dialed)
    }
}

/// An empty host is this machine, as for a plain dial.
fn host_of(address: &str) -> &str {
    match address.trim().rsplit_once(':') {
        Some(("", _)) => "localhost",
        Some((host, _)) => host,
        None => address,
    }
}
