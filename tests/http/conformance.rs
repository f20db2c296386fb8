//! A hijacked connection keeps the contract of `Conn`.

use crate::fixtures::{get, server, start};
use crate::support::on_all_procs;
use gopark::net::{AnyConn, TcpStream, check_conn};
use gopark::{Chan, time};
use std::io::{self, ErrorKind, Read, Write};

/// Makes hijacked connections, each with its client, who has sent `early` straight after its request.
fn hijacked(early: &'static str) -> impl Fn() -> io::Result<(AnyConn, TcpStream)> {
    let conns = Chan::new(1);
    let taken = conns.clone();
    let running = start(server(move |response, _| response.hijack().map(|conn| taken.send(conn).unwrap())));
    move || {
        let mut client = TcpStream::connect(running.address)?;
        client.write_all((get("/") + early).as_bytes())?;
        Ok((conns.recv().unwrap(), client))
    }
}

#[test]
fn it_conforms_with_and_without_early_bytes() {
    on_all_procs(|| {
        for early in ["", "early"] {
            let pair = hijacked(early);
            check_conn(|| pair().inspect(|(conn, _)| (&*conn).read_exact(&mut vec![0; early.len()]).unwrap())).unwrap();
        }
    });
}

#[test]
fn a_deadline_binds_the_early_bytes_too() {
    on_all_procs(|| {
        let (mut conn, _client) = hijacked("early")().unwrap();
        conn.set_read_deadline(Some(time::now())).unwrap();
        assert_eq!(conn.read(&mut [0; 5]).unwrap_err().kind(), ErrorKind::TimedOut);
        conn.set_deadline(None).unwrap();
        conn.read_exact(&mut [0; 5]).unwrap();
    });
}
