//! TLS 1.2 and 1.3 over any [`Conn`](crate::Conn), on [`rustls`].
//!
//! PEM text may have any line ends or indentation and a byte-order mark, be all on one line, or have `\n` for its line
//! ends. A block behind a `#` is left out. One that is cut short, encrypted or malformed is an error that gives its
//! line, and no error holds any of the text. A file may have 64 MiB.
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
