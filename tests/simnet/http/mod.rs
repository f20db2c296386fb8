//! Our HTTP client, proxy and server, under all that the network can do to them.
//!
//! `GOPARK_TEST_SEEDS=10000 cargo test --all-features --test simnet many_seeds` tries more seeds.

mod calls;
mod site;

use crate::fixtures::*;
use crate::support::{in_child, watchdog};
use gopark::http::Client;
use gopark::net::sim::{Faults, Network};
use gopark::{Handle, go, scope, sim, time};
use site::{Hop, Site};
use std::env;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

/// How long the trouble lasts, and the requests go on.
const BUSY: Duration = Duration::from_secs(4);
/// Long enough for every connection that is dead to have been found so.
const RECOVERY: Duration = Duration::from_secs(600);
/// How many seeds share one watchdog.
const BATCH: usize = 100;

fn one_in(count: u64) -> bool {
    sim::random(..count) == 0
}

/// Which faults a run has.
#[derive(Clone, Copy)]
struct Trouble {
    resets: bool,
    partitions: bool,
    crashes: bool,
}

/// Makes requests during `trouble`, and checks that the site recovers and then shuts down.
fn exercise(network: &Network, hops: [Hop; 2], trouble: Trouble) {
    let faults = Faults::new().delay(Duration::ZERO..=MILLISECOND * (1 << sim::random(..7)));
    let faults = faults.short_transfers(sim::random(..4) as f64 / 4.0);
    network.set_faults(faults.clone().resets(if trouble.resets { 0.02 } else { 0.0 }));
    let (site, user) = (Site::start(network, hops), network.add_host("user"));
    let caller = calls::Caller::new(&site, hops[0]);
    let may_fail = trouble.resets || trouble.partitions || trouble.crashes;
    // Now and then the trouble outlasts time-outs.
    let busy = if one_in(4) { 100 * BUSY } else { BUSY };
    time::sleep(MILLISECOND);

    let callers = [(); 3].map(|()| {
        let caller = caller.clone();
        user.go(move || {
            for _ in 0..4 {
                time::sleep(busy / 1000 * sim::random(..2) as u32 * sim::random(..400) as u32);
                caller.call_at_random(may_fail);
            }
        })
    });
    scope(|s| {
        if trouble.partitions {
            s.go(|| network.partition_randomly(&[&user, &site.proxy, &site.backend], busy));
        }
        if trouble.crashes {
            network.crash_randomly(&[&site.proxy, &site.backend], busy);
        }
    });
    for caller in callers {
        caller.join_timeout(HOUR).expect("a request hangs").unwrap();
    }

    network.set_faults(faults);
    time::sleep(RECOVERY);
    user.run(move || caller.call_at_random(false));
    go(move || site.shut_down()).join_timeout(HOUR).expect("a shutdown hangs").unwrap();
    time::sleep(RECOVERY);
    let goroutines = Handle::current().unwrap().stats().goroutines;
    assert!(trouble.crashes || goroutines == 1, "goroutines are left:\n{}", gopark::debug::dump());
}

#[test]
fn client_proxy_and_server_keep_their_promises_under_many_seeds() {
    let run = || {
        let trouble = Trouble { resets: one_in(3), partitions: one_in(3), crashes: one_in(4) };
        exercise(&Network::new(), [Hop::random(), Hop::random()], trouble);
    };
    let count = env::var("GOPARK_TEST_SEEDS").map_or(36, |count| count.trim().parse().expect("a number of seeds"));
    for first in (0..count).step_by(BATCH) {
        watchdog(|| sim::explore(first..count.min(first + BATCH as u64), run).unwrap());
    }
}

#[test]
fn a_seed_gives_the_same_bytes_in_the_same_order_100_times() {
    let run = || {
        let network = Network::new();
        let capture = network.capture();
        exercise(&network, [Hop::Http1, Hop::Http2], Trouble { resets: true, partitions: true, crashes: true });
        capture.to_string()
    };
    watchdog(|| {
        let first = sim::run(1, run);
        for sign in ["date: Sat, 01 Jan 2000", "200 OK", "is reset", "cannot get through", "restarts"] {
            assert!(first.contains(sign), "the run has no {sign:?}");
        }
        assert!((1..100).all(|_| sim::run(1, run) == first));
        assert!(sim::run(2, run) != first);
    });
}

#[test]
fn get_keeps_no_connection_for_another_host_or_simulation() {
    on_network(|network| {
        start_mirror(network);
        let own_address = || io::read_to_string(gopark::http::get("http://web/")?.into_body());
        assert_eq!([own_address()?, network.add_host("far").run(own_address)?], ["10.0.0.1:49152", "10.0.0.3:49152"]);
        Ok(())
    });
}

/// Answers with the client's address.
fn start_mirror(network: &Network) {
    network.start_host("web", || {
        gopark::http::serve(gopark::net::listen("tcp", ":80")?, |response, request| {
            write!(response, "{}", gopark::http::RequestExt::peer_addr(request).unwrap())
        })
    });
}

#[test]
fn one_client_keeps_its_connections_apart_for_each_life_of_each_host() {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new().unencrypted_http2(true));
    on_network(|network| {
        start_mirror(network);
        let (far, own_address) =
            (network.add_host("far"), || io::read_to_string(CLIENT.get("http://web/")?.into_body()));
        assert_eq!([own_address()?, far.run(own_address)?], ["10.0.0.1:49152", "10.0.0.3:49152"]);
        far.restart();
        assert_eq!([own_address()?, far.run(own_address)?], ["10.0.0.1:49152", "10.0.0.3:49153"]);
        Ok(())
    });
}

#[test]
fn a_client_from_outside_brings_no_real_connection_and_no_proxy_in() {
    let body = || {
        let real = gopark::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, client) = (format!("http://{}/", real.local_addr().unwrap()), Client::new());
        let runtime = gopark::Runtime::new().unwrap();
        runtime.go(|| gopark::http::serve(real, |response, _| response.write_all(b"real")));
        assert_eq!(io::read_to_string(client.get(&url).unwrap().into_body()).unwrap(), "real");
        sim::run(1, move || {
            start_mirror(&Network::new());
            assert_eq!(kind(client.get(&url)), io::ErrorKind::ConnectionRefused);
            assert_eq!(client.get("http://web/").unwrap().status(), 200);
        });
    };
    let output = in_child(|command| command.env("HTTP_PROXY", "http://main:1").env("NO_PROXY", "none"), body);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn real_time_does_not_change_what_http2_makes_of_a_stream_that_it_has_reset() {
    let run = |pause| {
        let network = Network::new();
        let (capture, client) = (network.capture(), Client::new().unencrypted_http2(true));
        network.set_faults(Faults::new().delay(SECOND..=SECOND));
        network.start_host("web", || {
            gopark::http::serve(gopark::net::listen("tcp", ":80")?, |response, _| {
                loop {
                    response.write_all(b"more").and_then(|()| response.flush())?;
                    time::sleep(SECOND / 4);
                }
            })
        });
        drop(client.get("http://web/").unwrap());
        time::sleep(SECOND / 2);
        std::thread::sleep(pause);
        time::sleep(4 * SECOND);
        capture.to_string()
    };
    // `h2` remembers such a stream for 5 seconds.
    let [prompt, held_up] =
        [Duration::ZERO, 5100 * MILLISECOND].map(|pause| watchdog(|| sim::run(1, move || run(pause))));
    assert_eq!(prompt, held_up);
}
