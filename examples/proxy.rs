//! A TCP proxy that passes on half-closes, copies with `splice`, and shuts down gracefully.
//!
//! `cargo run --release --example proxy ADDRESS --to=UPSTREAM [--no-splice]`
//!
//! On Ctrl-C or SIGTERM it stops accepting, and gives its connections ten seconds to finish.

use gopark::context::Context;
use gopark::net::{self, AnyConn, Dialer, Shutdown};
use gopark::signal::{self, Signal};
use gopark::sync::WaitGroup;
use gopark::{Runtime, scope, time};
use std::io::{self, BufReader};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(20);
const BUFFER_SIZE: usize = 32 << 10;

struct Proxy {
    address: String,
    upstream: String,
    splices: bool,
}

fn main() -> ExitCode {
    let Some(proxy) = Proxy::from_args() else {
        eprintln!("usage: proxy ADDRESS --to=UPSTREAM [--no-splice]");
        return ExitCode::from(2);
    };
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| Arc::new(proxy).serve())) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("proxy: {error}");
    ExitCode::FAILURE
}

impl Proxy {
    fn from_args() -> Option<Proxy> {
        let (mut address, mut upstream, mut splices) = (None, None, true);
        for argument in std::env::args().skip(1) {
            match argument.strip_prefix("--to=") {
                Some(to) => upstream = Some(to.to_owned()),
                None if argument == "--no-splice" => splices = false,
                None if address.is_none() && !argument.starts_with('-') => address = Some(argument),
                None => return None,
            }
        }
        Some(Proxy { address: address?, upstream: upstream?, splices })
    }

    fn serve(self: Arc<Self>) -> io::Result<()> {
        let (running, _stop) = signal::notify_context(&Context::background(), &[Signal::Interrupt, Signal::Terminate])?;
        let listener = net::listen("tcp", &self.address)?;
        let _closer = running.close_on_done(&listener);
        let address = listener.local_addr()?;
        println!("listening on {address}");

        let connections = WaitGroup::new();
        for client in listener.incoming() {
            let proxy = self.clone();
            match client {
                Ok(client) => connections.go(move || proxy.relay(&client).unwrap_or_else(log)),
                Err(error) if net::is_closed(&error) => break,
                // Most likely out of descriptors. The client waits in the backlog until one is closed.
                Err(error) => {
                    log(error);
                    time::sleep(ACCEPT_RETRY);
                }
            }
        }
        log("shutting down");
        if connections.wait_timeout(GRACE) { Ok(()) } else { Err(io::Error::other("some connections were cut off")) }
    }

    fn relay(&self, client: &AnyConn) -> io::Result<()> {
        let server = Dialer::new().timeout(DIAL_TIMEOUT).dial("tcp", &self.upstream)?;
        scope(|s| {
            s.go(|| self.pump(client, &server));
            self.pump(&server, client);
        });
        Ok(())
    }

    /// Copies one direction and passes on its end. A failure ends the other direction too.
    fn pump(&self, from: &AnyConn, mut to: &AnyConn) {
        let copied = match self.splices {
            true => net::copy(from, to),
            false => io::copy(&mut BufReader::with_capacity(BUFFER_SIZE, from), &mut to),
        };
        if copied.and_then(|_| to.shutdown(Shutdown::Write)).is_err() {
            let _ = (from.close(), to.close());
        }
    }
}

fn log(message: impl std::fmt::Display) {
    eprintln!("proxy: {message}");
}
