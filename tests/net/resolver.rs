//! Name look-up, with mocks for what is slow.

use crate::fixtures::kind;
use crate::support::{on_all_procs, watchdog};
use gopark::context::Context;
use gopark::net::{self, IpAddr, Ipv4Addr, Resolver};
use gopark::{Chan, go};
use std::io::ErrorKind::*;
use std::time::Duration;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[test]
fn an_abandoned_look_up_keeps_its_place_and_a_literal_needs_none() {
    on_all_procs(|| {
        let (started, finish) = (Chan::new(8), Chan::<()>::new(0));
        let (report, gate) = (started.clone(), finish.clone());
        let resolver = Resolver::new(1, move |host| {
            report.send(host.to_owned()).unwrap();
            gate.recv();
            Ok(vec![LOOPBACK])
        });
        let (context, cancel) = Context::background().with_cancel();
        let shared = resolver.clone();
        let slow = go(move || shared.lookup_host(&context, "slow"));
        assert_eq!(started.recv().unwrap(), "slow");
        cancel.cancel();
        assert!(slow.join().unwrap().unwrap_err().to_string().contains("canceled"));

        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
        assert_eq!(kind(resolver.lookup_host(&brief, "queued")), TimedOut);
        assert_eq!(resolver.lookup_host(&Context::background(), " 127.0.0.1 ").unwrap(), [LOOPBACK]);
        finish.close();
        assert_eq!(resolver.lookup_host(&Context::background(), "next").unwrap(), [LOOPBACK]);
        assert_eq!(started.recv().unwrap(), "next");
    });
}

#[test]
fn the_system_knows_localhost_on_a_goroutine_and_on_a_thread() {
    // musl matches the case of a name in /etc/hosts, and would go on to ask a name server.
    let name = if cfg!(target_env = "musl") { "localhost" } else { "LocalHost" };
    let look_up = || assert!(net::lookup_host(&Context::background(), name).unwrap().contains(&LOOPBACK));
    on_all_procs(look_up);
    watchdog(look_up);
}

#[test]
fn an_empty_answer_or_a_panic_is_an_error_that_names_the_host() {
    watchdog(|| {
        let resolver = Resolver::new(1, |host| if host == "none" { Ok(Vec::new()) } else { panic!("on purpose") });
        let look_up = |host| resolver.lookup_host(&Context::background(), host);
        assert_eq!(look_up("other").unwrap_err().to_string(), "lookup \"other\": the resolver panicked");
        assert_eq!((kind(look_up("none")), kind(look_up(""))), (NotFound, InvalidInput));
    });
}

#[test]
fn a_slow_name_takes_one_place_however_many_want_it() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    crate::support::on_all_procs(|| {
        let (gate, calls) = (gopark::Chan::<()>::new(0), std::sync::Arc::new(AtomicUsize::new(0)));
        let (slow, counter) = (gate.clone(), calls.clone());
        let resolver = &Resolver::new(2, move |host| {
            if host != "quick" {
                counter.fetch_add(1, SeqCst);
                slow.recv();
            }
            Ok(vec![[127, 0, 0, 1].into()])
        });
        let (impatient, cancel) = Context::background().with_cancel();
        gopark::scope(|s| {
            let first = s.go(|| resolver.lookup_host(&impatient, "slow"));
            crate::support::wait_until(|| calls.load(SeqCst) == 1);
            let rest =
                ["slow", "SLOW", "Slow"].map(|name| s.go(move || resolver.lookup_host(&Context::background(), name)));
            crate::support::settle(&gopark::Handle::current().unwrap());
            cancel.cancel();
            assert!(first.join().unwrap().is_err());
            resolver.lookup_host(&Context::background(), "quick").unwrap();
            gate.close();
            assert!(rest.into_iter().all(|lookup| lookup.join().unwrap().is_ok()));
        });
        assert_eq!(calls.load(SeqCst), 1);
    });
}
