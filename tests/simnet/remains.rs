//! What seeds leave behind, when their servers are still running as the test returns.

use crate::fixtures::*;
use crate::support::{in_child, process, wait_until};
use gopark::net::TcpStream;
use gopark::net::sim::Network;
use gopark::sim;
use std::{env, fs, mem};

/// Abandons a listener and the goroutines of four connections.
fn leave_a_server_running() {
    start_echo(&Network::new());
    for _ in 0..4 {
        let conn = TcpStream::connect("echo:7").unwrap();
        ping(&conn).unwrap();
        mem::forget(conn);
    }
}

fn alone_with(debug: &str, body: impl FnOnce()) {
    let output = in_child(|command| command.env("GOPARK_DEBUG", debug).env_remove("GOPARK_SEEDS"), body);
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// `GOPARK_TEST_SEEDS` sets how many are run, and `--nocapture` shows the figures.
#[test]
fn ten_thousand_seeds_would_fit_in_a_process() {
    let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    let seeds = env::var("GOPARK_TEST_SEEDS").map_or(60, |count| count.trim().parse().expect("a number of seeds"));
    let measure = || {
        let threads = process::threads();
        // The allocator's own mappings come first.
        sim::explore(0..20, leave_a_server_running).unwrap();
        let before = [mappings(), process::memory("RssAnon") + process::memory("VmPTE")];
        sim::explore(0..seeds, leave_a_server_running).unwrap();
        wait_until(|| process::threads() <= threads);
        let after = [mappings(), process::memory("RssAnon") + process::memory("VmPTE")];
        let [mappings, bytes] = [0, 1].map(|nth| after[nth].saturating_sub(before[nth]) as f64 / seeds as f64);
        println!("a seed leaves {mappings:.2} mappings and {:.0} KiB", bytes / 1024.0);
        assert!(mappings < 5.0, "{mappings} mappings a seed");
    };
    alone_with("", measure);
    alone_with("noguardmarkers=1", measure);
}

#[test]
fn running_out_of_room_names_the_cause_and_the_seed_to_go_on_from() {
    alone_with("", || {
        process::allow_address_space(Some(1 << 30));
        let message = panic_of(|| sim::explore(0..10_000, leave_a_server_running));
        assert!(["ulimit -v", "GOPARK_SEEDS=", "..10000"].iter().all(|part| message.contains(part)), "{message}");
    });
}

#[test]
fn a_simulation_that_can_get_no_more_threads_ends_with_an_error() {
    let main = || {
        process::allow_address_space(Some(128 << 20));
        (0..1000).for_each(|_| drop(gopark::go(|| gopark::time::sleep(HOUR))));
        gopark::time::sleep(SECOND);
    };
    alone_with("", || {
        let error = gopark::Runtime::builder().simulate(1, main).unwrap_err();
        assert!(error.to_string().contains("ulimit -v"), "{error}");
    });
}
