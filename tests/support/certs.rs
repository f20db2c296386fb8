//! The certificates that `certs/generate.sh` made. Each leaf is for `localhost`, `*.example.test` and loopback.
#![allow(dead_code, reason = "each test program uses a part of this")]

use gopark::net::tls::{ClientConfig, Identity, Roots, ServerConfig};

pub fn path(file: &str) -> String {
    format!("{}/tests/support/certs/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// `server`, `client` or `expired`, which `ca` signed, or `stranger`, which is an authority of its own.
pub fn identity(name: &str) -> Identity {
    Identity::from_pem_files(path(&format!("{name}.pem")), path(&format!("{name}.key"))).unwrap()
}

/// `ca` or `stranger`.
pub fn roots(name: &str) -> Roots {
    Roots::from_pem_file(path(&format!("{name}.pem"))).unwrap()
}

pub fn server_config() -> ServerConfig {
    ServerConfig::new(&identity("server"))
}

pub fn client_config() -> ClientConfig {
    ClientConfig::new(&roots("ca"))
}
