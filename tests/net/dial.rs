//! `Dialer`.

use crate::fixtures::{has_ipv6, kind, parked};
use crate::support::ports::{refusing, silent};
use crate::support::{on_all_procs, wait_until, watchdog};
use gopark::context::Context;
use gopark::net::{self, Addr, Dialer, Resolver, SocketAddr, TcpListener};
use std::io::{self, ErrorKind::*, Write};
use std::sync::Arc;
use std::time::Duration;

fn resolving_to(ips: [&'static str; 2]) -> Dialer {
    Dialer::new().resolver(Resolver::new(1, move |_| Ok(ips.map(|ip| ip.parse().unwrap()).into())))
}

/// An IPv4 listener, and what `make` puts on the same port of `::1`, which someone else may have.
fn on_one_port<T>(make: impl Fn(&str) -> (T, SocketAddr)) -> (TcpListener, T) {
    loop {
        let (ipv6, addr) = make("[::1]:0");
        match TcpListener::bind(("127.0.0.1", addr.port())) {
            Err(error) if error.kind() == AddrInUse => {}
            listener => return (listener.unwrap(), ipv6),
        }
    }
}

#[test]
fn a_refusal_names_the_address_and_keeps_its_cause() {
    let (_kept, addr) = refusing("127.0.0.1:0");
    let error = net::dial("tcp", &addr.to_string()).unwrap_err();
    assert_eq!(error.kind(), ConnectionRefused);
    assert!(error.to_string().contains(&addr.to_string()));
    let cause = std::error::Error::source(&error).unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.raw_os_error(), Some(libc::ECONNREFUSED));
}

#[test]
fn a_time_out_or_a_cancel_ends_a_connect_that_gets_no_answer() {
    on_all_procs(|| {
        let (_kept, addr) = silent("127.0.0.1:0");
        let error = Dialer::new().timeout(Duration::from_millis(5)).dial("tcp", &addr.to_string()).unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (TimedOut, format!("dial tcp \"{addr}\": i/o timeout")));
        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
        let error = Dialer::new().timeout(Duration::MAX).dial_context(&brief, "tcp", &addr.to_string()).unwrap_err();
        assert_eq!(error.kind(), TimedOut);
        assert!(error.to_string().ends_with("context deadline exceeded"), "{error}");
        let (context, cancel) = Context::background().with_cancel();
        let dial = parked(move || Dialer::new().dial_context(&context, "tcp", &addr.to_string()));
        cancel.cancel();
        assert!(dial.join().unwrap().unwrap_err().to_string().contains("canceled"));
    });
}

#[test]
fn a_time_out_of_zero_is_no_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    let dialer = Dialer::new().timeout(Duration::from_nanos(1)).timeout(Duration::ZERO);
    assert_eq!(dialer.dial("tcp", &addr.to_string()).unwrap().peer_addr().unwrap(), addr.into());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has all of 127.0.0.0/8")]
fn a_connection_comes_from_the_local_address_and_outlives_its_context() {
    on_all_procs(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (local, address) = (SocketAddr::from(([127, 0, 0, 9], 0)), listener.local_addr().unwrap().to_string());
        let (context, cancel) = Context::background().with_cancel();
        let dialer = Dialer::new().local_addr(local).timeout(Duration::MAX);
        let mut conn = dialer.dial_context(&context, "tcp", &address).unwrap();
        cancel.cancel();
        conn.write_all(b"x").unwrap();
        assert_eq!(listener.accept().unwrap().1.ip(), local.ip());
        assert_eq!(kind(dialer.dial("tcp", "[::1]:0")), InvalidInput);
        assert_eq!(kind(dialer.local_addr(Addr::Unix("path".into())).dial("tcp", &address)), InvalidInput);
    });
}

#[test]
fn ipv4_overtakes_a_silent_ipv6_and_the_loser_stops() {
    let race = || {
        let (listener, _silent) = on_one_port(silent);
        let (addr, racers) = (listener.local_addr().unwrap(), Arc::new(()));
        let token = racers.clone();
        let dialer = resolving_to(["::1", "127.0.0.1"]).control(move |_, _| {
            let _held = &token;
            Ok(())
        });
        let conn = dialer.fallback_delay(Some(Duration::from_millis(2))).dial("tcp", &format!("mock:{}", addr.port()));
        assert_eq!(conn.unwrap().peer_addr().unwrap(), addr.into());
        // Each racer has a clone of the dialer, and so of its hook.
        wait_until(|| Arc::strong_count(&racers) == 1);
    };
    if has_ipv6() {
        on_all_procs(race);
        watchdog(race);
    }
}

#[test]
fn a_refusal_moves_on_at_once_with_or_without_a_race() {
    if has_ipv6() {
        on_all_procs(|| {
            let (listener, _refusing) = on_one_port(refusing);
            let addr = listener.local_addr().unwrap();
            for delay in [Some(Duration::MAX), None] {
                let dialer = resolving_to(["::1", "127.0.0.1"]).fallback_delay(delay);
                assert_eq!(
                    dialer.dial("tcp", &format!("mock:{}", addr.port())).unwrap().peer_addr().unwrap(),
                    addr.into()
                );
            }
        });
    }
}

#[test]
fn when_all_fail_the_error_is_the_first_addresses() {
    on_all_procs(|| {
        let dialer = resolving_to(["127.0.0.1", "::1"]).fallback_delay(Some(Duration::ZERO));
        let dialer = dialer.control(|_, addr| Err(io::Error::other(format!("not {addr}"))));
        assert!(dialer.dial("tcp", "mock:1").unwrap_err().to_string().ends_with("not 127.0.0.1:1"));
    });
}
