//! TLS 1.2 and 1.3 over any [`Conn`](crate::Conn), on [`rustls`].
//!
//! ```no_run
//! use gopark::go;
//! use gopark::net::tls::{Identity, ServerConfig, TlsListener};
//!
//! let config = ServerConfig::new(&Identity::from_pem_files("cert.pem", "key.pem")?);
//! let listener = TlsListener::bind("127.0.0.1:7443", &config)?;
//! loop {
//!     let (conn, _) = listener.accept()?;
//!     go(move || std::io::copy(&mut &conn, &mut &conn));
//! }
//! # std::io::Result::Ok(())
//! ```

mod config;
mod credentials;
mod dial;
mod engine;
mod error;
mod listener;
mod mode;
mod outbox;
mod pem;
mod provider;
mod session;
mod stream;

pub use config::{ClientConfig, ServerConfig};
pub use credentials::{Identity, Roots};
pub use dial::{TlsDialer, dial};
pub use error::rustls_error;
pub use listener::TlsListener;
pub use provider::Provider;
pub use rustls;
pub use stream::TlsStream;
