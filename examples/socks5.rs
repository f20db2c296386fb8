//! A SOCKS5 proxy (RFC 1928) with the CONNECT command. It asks for no password and connects wherever it is told, so
//! it listens on loopback unless it is given another address.
//!
//! `cargo run --release --example socks5 [ADDRESS]`, and then `curl --proxy socks5h://127.0.0.1:1080 URL`.

use gopark::net::{self, AnyConn, Dialer, IpAddr, Shutdown, SocketAddr, TcpStream};
use gopark::{Runtime, go, scope, time};
use std::convert::Infallible;
use std::env;
use std::io::{self, ErrorKind, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

const DEFAULT_ADDRESS: &str = "127.0.0.1:1080";
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const DIAL_LIMIT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

enum Status {
    Succeeded = 0,
    GeneralFailure = 1,
    NetworkUnreachable = 3,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
    AddressTypeNotSupported = 8,
}

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(address.trim())));
    eprintln!("socks5: cannot serve on {address:?}: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str) -> io::Result<Infallible> {
    let listener = net::listen("tcp", address)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");
    loop {
        match listener.accept() {
            Ok((client, _)) => drop(go(move || attend(&client))),
            // Most likely out of descriptors. The client waits in the backlog until one is closed.
            Err(_) => time::sleep(ACCEPT_RETRY),
        }
    }
}

/// Nothing here is buffered, so what the client sends behind its request stays in the socket for the relay.
fn attend(mut client: &AnyConn) -> io::Result<()> {
    client.set_deadline(Some(time::now() + HANDSHAKE_LIMIT))?;
    if read_array(client)? != [VERSION] || !read_counted(client)?.contains(&NO_AUTHENTICATION) {
        return refuse(client, &[VERSION, NO_ACCEPTABLE_METHOD]);
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION])?;
    let server = match read_request(client)?.and_then(|target| dial(&target)) {
        Ok(server) => server,
        Err(status) => return refuse(client, &reply(status, ([0; 4], 0).into())),
    };
    client.set_deadline(None)?;
    let bound = server.downcast_ref::<TcpStream>().expect("it was dialed over TCP").local_addr()?;
    client.write_all(&reply(Status::Succeeded, bound))?;
    scope(|s| {
        s.go(|| relay(client, &server));
        relay(&server, client);
    });
    Ok(())
}

/// The address to dial, or why the request is refused.
fn read_request(client: &AnyConn) -> io::Result<Result<String, Status>> {
    let [VERSION, command, _reserved, kind] = read_array(client)? else { return Ok(Err(Status::GeneralFailure)) };
    let host = match kind {
        IPV4 => IpAddr::from(read_array::<4>(client)?).to_string(),
        IPV6 => IpAddr::from(read_array::<16>(client)?).to_string(),
        NAME => String::from_utf8(read_counted(client)?).unwrap_or_default(),
        _ => return Ok(Err(Status::AddressTypeNotSupported)),
    };
    let port = u16::from_be_bytes(read_array(client)?);
    Ok(match command {
        // To `dial`, no host means this machine.
        CONNECT if host.is_empty() => Err(Status::HostUnreachable),
        CONNECT if host.contains(':') => Ok(format!("[{host}]:{port}")),
        CONNECT => Ok(format!("{host}:{port}")),
        _ => Err(Status::CommandNotSupported),
    })
}

fn dial(target: &str) -> Result<AnyConn, Status> {
    Dialer::new().timeout(DIAL_LIMIT).dial("tcp", target).map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => Status::ConnectionRefused,
        ErrorKind::NetworkUnreachable => Status::NetworkUnreachable,
        _ => Status::HostUnreachable,
    })
}

/// Copies one direction. Its end is passed on, and the other direction goes on. An error ends both.
fn relay(from: &AnyConn, to: &AnyConn) {
    if net::copy(from, to).and_then(|_| to.shutdown(Shutdown::Write)).is_err() {
        let _ = (from.close(), to.close());
    }
}

fn reply(status: Status, bound: SocketAddr) -> Vec<u8> {
    let (kind, ip) = match bound.ip() {
        IpAddr::V4(ip) => (IPV4, ip.octets().to_vec()),
        IpAddr::V6(ip) => (IPV6, ip.octets().to_vec()),
    };
    [&[VERSION, status as u8, 0, kind], ip.as_slice(), &bound.port().to_be_bytes()].concat()
}

fn refuse(mut client: &AnyConn, answer: &[u8]) -> io::Result<()> {
    client.set_deadline(Some(time::now() + HANDSHAKE_LIMIT))?;
    client.write_all(answer)?;
    client.shutdown(Shutdown::Write)?;
    // Closing a socket with unread input resets it, which could destroy the answer.
    io::copy(&mut client, &mut io::sink()).map(drop)
}

fn read_array<const N: usize>(mut client: &AnyConn) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads a byte, and then that many more.
fn read_counted(mut client: &AnyConn) -> io::Result<Vec<u8>> {
    let [length] = read_array(client)?;
    let mut bytes = vec![0; length.into()];
    client.read_exact(&mut bytes).map(|()| bytes)
}
