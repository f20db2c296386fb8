//! Three replicas issue ticket numbers, and must never issue one twice. A simulation finds the bug that makes them.
//!
//! ```sh
//! cargo run --example tickets crashes            # the bug does not show
//! cargo run --example tickets partitions         # it does: this names the seed, and its trace
//! cargo run --example tickets partitions fixed
//! ```

mod replica;

use gopark::net::sim::Network;
use gopark::{go, sim, time};
use replica::{Consent, NAMES, Replica};
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const REQUESTS: u32 = 12;

#[derive(Clone, Copy)]
enum Trouble {
    Crashes,
    Partitions,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).map(|argument| argument.trim().to_lowercase()).collect();
    let (trouble, consent) = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["crashes"] => (Trouble::Crashes, Consent::AllThatAnswer),
        ["crashes", "fixed"] => (Trouble::Crashes, Consent::Majority),
        ["partitions"] => (Trouble::Partitions, Consent::AllThatAnswer),
        ["partitions", "fixed"] => (Trouble::Partitions, Consent::Majority),
        _ => {
            eprintln!("usage: tickets crashes|partitions [fixed]");
            return ExitCode::from(2);
        }
    };
    match sim::explore(0..20, move || no_ticket_is_issued_twice(trouble, consent)) {
        Ok(()) => {
            println!("no ticket was issued twice");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            println!("{failure}");
            ExitCode::FAILURE
        }
    }
}

fn no_ticket_is_issued_twice(trouble: Trouble, consent: Consent) {
    let network = Network::new();
    let hosts = NAMES.map(|name| {
        // Made outside the program, so it outlives a crash, as a disk would.
        let replica = Arc::new(Replica { consent, highest: 0.into() });
        network.start_host(name, move || replica.serve())
    });
    go(move || match trouble {
        Trouble::Crashes => network.crash_randomly(&hosts.each_ref(), REQUESTS * SECOND),
        Trouble::Partitions => network.partition_randomly(&hosts.each_ref(), REQUESTS * SECOND),
    });

    let mut issuers = BTreeMap::new();
    for _ in 0..REQUESTS {
        time::sleep(SECOND / 2);
        let name = NAMES[sim::random(..3) as usize];
        // A replica may refuse, or be down. It must only never be wrong.
        if let Ok(ticket) = replica::ask(name, "issue", 2 * SECOND)
            && let Some(earlier) = issuers.insert(ticket, name)
        {
            panic!("{earlier} and {name} have both issued ticket {ticket}");
        }
    }
    assert!(!issuers.is_empty(), "no ticket was issued at all");
}
