//! `sim::explore`. Each test has a process of its own, since the environment steers it.

use crate::fixtures::*;
use crate::support::in_child;
use gopark::net::TcpStream;
use gopark::net::sim::{Faults, Network};
use gopark::sim;
use std::fs;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn with_seeds(seeds: &str, body: impl FnOnce()) {
    let output = in_child(|command| command.env("GOPARK_SEEDS", seeds).env_remove("GOPARK_TRACE"), body);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn ping_under_resets() {
    let network = Network::new();
    network.set_faults(Faults::new().resets(0.05));
    start_echo(&network).restart();
    ping(&TcpStream::connect("echo:7").unwrap()).unwrap();
}

#[test]
fn the_first_seed_that_fails_does_so_again_with_a_trace() {
    with_seeds("", || {
        let failure = sim::explore(0..100, ping_under_resets).unwrap_err();
        let first = (0..).find(|&seed| catch_unwind(|| sim::run(seed, ping_under_resets)).is_err());
        assert_eq!(Some(failure.seed()), first);
        assert!(failure.is_repeatable() && failure.message().contains("ConnectionReset"));
        assert!(format!("{failure:?}").contains(&format!("GOPARK_SEEDS={} ", failure.seed())));
        let trace = fs::read_to_string(failure.trace()).unwrap();
        fs::remove_file(failure.trace()).unwrap();
        assert!(["echo restarts", "10.0.0.2:7 SYN", "is reset in place of"].iter().all(|line| trace.contains(line)));
    });
}

#[test]
fn a_deadlock_and_a_panic_on_a_host_fail_in_the_same_way_again() {
    let deadlock = || {
        start_echo(&Network::new());
        let _ = std::io::read_to_string(TcpStream::connect("echo:7").unwrap());
    };
    let panic = || drop(Network::new().start_host("far", || panic!("oh no")));
    with_seeds("3 .. 5", || {
        for failure in [sim::explore(0..1, deadlock).unwrap_err(), sim::explore(0..1, panic).unwrap_err()] {
            fs::remove_file(failure.trace()).unwrap();
            assert!(failure.seed() == 3 && failure.is_repeatable(), "{failure}");
        }
    });
}

#[test]
fn a_failure_that_does_not_come_again_is_reported_as_such() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    with_seeds(" 17 ", || {
        let failure = sim::explore(0..1, || assert!(RUNS.fetch_add(1, Relaxed) > 0)).unwrap_err();
        fs::remove_file(failure.trace()).unwrap();
        assert_eq!((failure.seed(), failure.is_repeatable()), (17, false));
        assert!(failure.to_string().contains("outside the simulation"));
    });
}

#[test]
fn the_environment_names_a_range() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    with_seeds("5..12", || {
        sim::explore(0..1, || _ = RUNS.fetch_add(1, Relaxed)).unwrap();
        assert_eq!(RUNS.load(Relaxed), 7);
    });
}

#[test]
fn a_malformed_range_is_refused() {
    with_seeds("9..3", || {
        let message = *catch_unwind(|| sim::explore(0..1, || ())).unwrap_err().downcast::<String>().unwrap();
        assert!(message.starts_with("GOPARK_SEEDS is \"9..3\""));
    });
}
