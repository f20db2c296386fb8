//! A `TlsStream` keeps the contract of `Conn`, over each kind of connection.

use crate::support::on_all_procs;
use crate::{Pair, certs, pipe, secure_with, tcp, unix};
use gopark::net::{AnyConn, check_conn};

fn check_over(conns: fn() -> Pair<AnyConn>) {
    let (client, server) = (certs::client_config(), certs::server_config());
    on_all_procs(|| check_conn(|| Ok(secure_with(conns(), &client, &server))).unwrap());
}

#[test]
fn over_tcp() {
    check_over(tcp);
}

#[test]
fn over_a_unix_stream() {
    check_over(unix);
}

#[test]
fn over_a_pipe() {
    check_over(pipe);
}
