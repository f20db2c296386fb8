//! A UDP echo server, in which one goroutine for each processor shares the socket.
//!
//! `cargo run --release --example udp_echo [ADDRESS]`, and then `nc -u 127.0.0.1 7000`.

use gopark::net::{self, UdpSocket};
use gopark::{Chan, Runtime, go};
use std::process::ExitCode;
use std::{env, io, thread};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7000";
const LARGEST_DATAGRAM: usize = 65_536;

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let workers = thread::available_parallelism().map_or(1, usize::from);
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(&address, workers)));
    eprintln!("udp_echo: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str, workers: usize) -> io::Result<std::convert::Infallible> {
    let socket = net::listen_udp("udp", address)?;
    let address = socket.local_addr()?;
    println!("listening on {address}");
    let failures = Chan::new(workers);
    for _ in 0..workers {
        let (socket, failures) = (socket.clone(), failures.clone());
        go(move || failures.send(echo(&socket)).is_ok());
    }
    Err(failures.recv().expect("the channel is never closed"))
}

fn echo(socket: &UdpSocket) -> io::Error {
    let mut buffer = vec![0; LARGEST_DATAGRAM];
    loop {
        match socket.recv_from(&mut buffer) {
            // A reply that cannot be sent is one more lost datagram.
            Ok((len, sender)) => drop(socket.send_to(&buffer[..len], sender)),
            Err(error) => return error,
        }
    }
}
