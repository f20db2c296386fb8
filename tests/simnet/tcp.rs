//! Connections.

use crate::fixtures::*;
use crate::support::watchdog;
use gopark::net::sim::{Faults, Network};
use gopark::net::{self, Shutdown, TcpListener, TcpStream};
use gopark::{go, sim, time};
use std::io::{self, ErrorKind, Read, Write};
use std::panic::catch_unwind;

#[test]
fn it_keeps_the_contract_of_a_conn() {
    on_network(|network| {
        let far = network.add_host("far");
        net::check_conn(|| connection_to(&far))
    });
}

#[test]
fn a_round_trip_takes_two_delays_and_deadlines_are_exact() {
    on_network(|network| {
        network.set_faults(Faults::new().delay(SECOND..=SECOND));
        start_echo(network);
        let start = time::now();
        let mut conn = TcpStream::connect("echo:7")?;
        ping(&conn)?;
        assert_eq!(time::since(start), 4 * SECOND);
        conn.set_read_timeout(Some(HOUR))?;
        assert_eq!(kind(conn.read(&mut [0])), ErrorKind::TimedOut);
        assert_eq!(time::since(start), 4 * SECOND + HOUR);
        Ok(())
    });
}

#[test]
fn reads_and_writes_are_short_as_often_as_is_asked() {
    on_network(|network| {
        for (chance, is_short) in [(0.0, false), (1.0, true)] {
            network.set_faults(Faults::new().short_transfers(chance));
            let (mut near, mut far) = connection_to(&network.add_host(&format!("short-{is_short}")))?;
            near.write_all(&[0; 10_000])?;
            time::sleep(SECOND);
            assert_eq!(far.peek(&mut [0; 10_000])? < 10_000, is_short);
            assert_eq!(far.read(&mut [0; 10_000])? < 10_000, is_short);
        }
        Ok(())
    });
}

#[test]
fn a_writer_waits_for_its_reader() {
    on_network(|network| {
        let (mut near, mut far) = connection_to(&network.add_host("far"))?;
        near.set_write_timeout(Some(HOUR))?;
        let written = near.write(&pattern(1, 1 << 20))?;
        near.set_nonblocking(true)?;
        assert_eq!((written, kind(near.write(b"more"))), (64 << 10, ErrorKind::WouldBlock));
        near.shutdown(Shutdown::Write)?;
        let mut received = Vec::new();
        far.read_to_end(&mut received).map(|_| assert!(received == pattern(1, written)))
    });
}

#[test]
fn closing_with_unread_data_is_a_reset() {
    on_network(|network| {
        let (mut near, far) = connection_to(&network.add_host("far"))?;
        near.write_all(b"unread")?;
        far.peek(&mut [0])?;
        drop(far);
        assert_eq!(kind(near.read(&mut [0])), ErrorKind::ConnectionReset);
        assert_eq!(kind(near.write(b"late")), ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
fn a_reset_by_the_network_reaches_both_ends() {
    on_network(|network| {
        let (mut near, mut far) = connection_to(&network.add_host("far"))?;
        network.set_faults(Faults::new().resets(1.0));
        near.write_all(b"lost")?;
        assert_eq!([kind(far.read(&mut [0])), kind(near.read(&mut [0]))], [ErrorKind::ConnectionReset; 2]);
        Ok(())
    });
}

#[test]
fn a_listener_that_closes_resets_its_backlog_and_refuses_the_next() {
    on_network(|network| {
        let listener = network.add_host("far").run(|| TcpListener::bind("far:80"))?;
        let mut waiting = TcpStream::connect("far:80")?;
        listener.close()?;
        assert_eq!(kind(waiting.read(&mut [0])), ErrorKind::ConnectionReset);
        assert_eq!(kind(TcpStream::connect("far:80")), ErrorKind::ConnectionRefused);
        Ok(())
    });
}

#[test]
fn files_are_sent_without_the_kernel() {
    on_network(|network| {
        let (near, far) = connection_to(&network.add_host("far"))?;
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE-APACHE");
        go(move || net::send_file(&gopark::fs::File::open(path)?, &near, u64::MAX));
        assert_eq!(io::read_to_string(far)?, std::fs::read_to_string(path)?);
        Ok(())
    });
}

#[test]
fn two_ends_that_both_read_are_a_deadlock() {
    let both_read = || {
        let (near, far) = connection_to(&Network::new().add_host("far")).unwrap();
        go(move || io::read_to_string(far));
        io::read_to_string(near)
    };
    let message = *watchdog(|| catch_unwind(|| sim::run(1, both_read))).unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("deadlock") && message.contains("IO wait"), "{message}");
}
