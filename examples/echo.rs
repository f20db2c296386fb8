//! An echo server with one goroutine for each connection.
//!
//! `cargo run --release --example echo [ADDRESS]`, and then `nc 127.0.0.1 7000`.

use gopark::net::TcpListener;
use gopark::{Runtime, go, time};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7000";
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(address.trim())));
    eprintln!("echo: cannot serve on {address:?}: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str) -> io::Result<std::convert::Infallible> {
    let listener = TcpListener::bind(address)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");
    let mut was_failing = false;
    loop {
        let accepted = listener.accept();
        let is_failing = accepted.is_err();
        match accepted {
            Ok((conn, _)) => drop(go(move || io::copy(&mut &conn, &mut &conn))),
            // Most likely out of descriptors. The client waits in the backlog until one is closed.
            Err(error) => {
                if !was_failing {
                    eprintln!("echo: cannot accept for now: {error}");
                }
                time::sleep(ACCEPT_RETRY);
            }
        }
        was_failing = is_failing;
    }
}
