//! Futures and TLS.

use crate::fixtures::*;
use futures_lite::{AsyncReadExt, AsyncWriteExt, future};
use gopark::net::{TcpListener, TcpStream, UdpSocket};
use gopark::{block_on, time};
use std::future::poll_fn;
use std::io::ErrorKind;

#[test]
fn futures_read_write_and_time_out() {
    on_network(|network| {
        start_echo(network);
        let (conn, sent, mut received) = (TcpStream::connect("echo:7")?, pattern(1, 200_000), vec![0; 200_000]);
        block_on(future::try_zip((&mut &conn).write_all(&sent), (&mut &conn).read_exact(&mut received)))?;
        assert!(received == sent);
        let deadline = time::now() + HOUR;
        conn.set_read_deadline(Some(deadline))?;
        assert_eq!((kind(block_on((&mut &conn).read(&mut [0]))), time::now()), (ErrorKind::TimedOut, deadline));
        Ok(())
    });
}

#[test]
fn futures_accept_and_pass_datagrams() {
    on_network(|network| {
        let (listener, socket) = (TcpListener::bind("main:80")?, UdpSocket::bind("main:53")?);
        let (far, own) = (network.add_host("far"), socket.local_addr()?);
        far.go(|| TcpStream::connect("main:80"));
        assert_eq!(block_on(poll_fn(|task| listener.poll_accept(task)))?.1.ip(), far.ip());
        block_on(poll_fn(|task| socket.poll_send_to(task, b"ping", own)))?;
        assert_eq!(block_on(poll_fn(|task| socket.poll_recv_from(task, &mut [0; 8])))?, (4, own));
        Ok(())
    });
}

#[cfg(feature = "tokio-io")]
#[test]
fn tokios_traits_work_too() {
    use std::pin::Pin;
    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    on_network(|network| {
        start_echo(network);
        let (mut conn, mut byte) = (TcpStream::connect("echo:7")?, [0]);
        block_on(poll_fn(|task| Pin::new(&mut conn).poll_write(task, b"x")))?;
        block_on(poll_fn(|task| Pin::new(&mut conn).poll_read(task, &mut ReadBuf::new(&mut byte))))?;
        assert_eq!(&byte, b"x");
        Ok(())
    });
}

#[cfg(feature = "tls")]
#[test]
fn tls_over_it_keeps_the_contract_of_a_conn() {
    use crate::certs::{client_config, server_config};
    use gopark::net::tls::TlsStream;

    let check = || {
        let (far, client, server) =
            (gopark::net::sim::Network::new().add_host("far"), client_config(), server_config());
        gopark::net::check_conn(|| {
            let (near, far) = connection_to(&far)?;
            Ok((TlsStream::client(near, "far.example.test", &client)?, TlsStream::server(far, &server)?))
        })
    };
    crate::support::watchdog(|| gopark::sim::run(1, check)).unwrap();
}
