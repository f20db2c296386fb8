//! A key-value store that speaks enough of Redis's protocol for `redis-cli` and `redis-benchmark`: PING, ECHO,
//! GET, SET (with no options), INCR, DEL, EXPIRE, PUBLISH, SUBSCRIBE, UNSUBSCRIBE and QUIT.
//!
//! `cargo run --release --example kv [ADDRESS]`, and then `redis-cli -p 7002`, or `nc 127.0.0.1 7002`.
//!
//! It has no passwords, saves nothing, and does not limit the number of keys or subscriptions. Replies do not pile
//! up in memory, so a client with a very long pipeline must read while it writes.

mod broker;
mod session;
mod store;
mod wire;

use broker::Broker;
use gopark::{Runtime, go, net, time};
use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};
use store::Store;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7002";
const ACCEPT_RETRY: Duration = Duration::from_millis(20);
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let (store, broker) = (Arc::default(), Arc::default());
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(address.trim(), &store, &broker)));
    eprintln!("kv: cannot serve on {address:?}: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str, store: &Arc<Store>, broker: &Arc<Broker>) -> io::Result<Infallible> {
    let listener = net::listen("tcp", address)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");
    let swept = store.clone();
    go(move || time::tick(SWEEP_PERIOD).iter().for_each(|_| swept.sweep()));
    loop {
        let Ok((conn, _)) = listener.accept() else {
            // Most likely out of descriptors. The client waits in the backlog until one is closed.
            time::sleep(ACCEPT_RETRY);
            continue;
        };
        let (store, broker) = (store.clone(), broker.clone());
        go(move || session::attend(&conn, &store, &broker));
    }
}
