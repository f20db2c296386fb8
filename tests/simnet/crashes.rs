//! What is on a host, and what goes down with it.

use crate::fixtures::*;
use crate::support::watchdog;
use gopark::context::Context;
use gopark::net::sim::Network;
use gopark::net::{TcpStream, UdpSocket};
use gopark::sync::{Mutex, WaitGroup};
use gopark::{Chan, defer, go, sim, time};
use std::io::{self, ErrorKind, Read};
use std::panic::catch_unwind;
use std::sync::Arc;

#[test]
fn goroutines_and_timers_inherit_their_host() {
    on_network(|network| {
        let (far, answers) = (network.add_host("far"), Chan::new(4));
        let (sender, (context, cancel)) = (answers.sender(), Context::background().with_cancel());
        let tell = move || sender.send(UdpSocket::bind("far:0").is_ok()).unwrap();
        far.run(move || {
            go(tell.clone());
            WaitGroup::new().go(tell.clone());
            time::after_func(SECOND, tell.clone());
            context.after_func(tell).detach();
        });
        cancel.cancel();
        assert_eq!(Vec::from_iter(answers.iter().take(4)), [true; 4]);
        Ok(())
    });
}

#[test]
fn nothing_of_a_crashed_host_runs_again() {
    on_network(|network| {
        let (far, (context, cancel)) = (network.add_host("far"), Context::background().with_cancel());
        let (signs, ticks) = (Chan::new(4), Chan::new(0));
        let (sender, ticker) = (signs.sender(), ticks.sender());
        far.go(move || {
            let sign = move || sender.send(()).unwrap();
            time::after_func(HOUR, sign.clone());
            context.after_func(sign.clone()).detach();
            context.on_done(sign.clone()).detach();
            defer!(sign());
            while ticker.send(()).is_ok() {}
        });
        ticks.recv();
        far.crash();
        cancel.cancel();
        assert!(ticks.recv_timeout(2 * HOUR).is_err() && signs.is_empty());
        Ok(())
    });
}

#[test]
fn joining_its_goroutines_fails_at_the_crash() {
    on_network(|network| {
        let far = network.add_host("far");
        let [joined, awaited] = [(); 2].map(|()| far.go(|| Chan::<()>::new(0).recv()));
        let awaiting = go(|| gopark::block_on(awaited).is_err());
        time::sleep(SECOND);
        let (unstarted, start) = (far.go(|| time::sleep(HOUR)), time::now());
        far.crash();
        assert!(joined.join().is_err() && unstarted.join().is_err() && awaiting.join().unwrap());
        assert_eq!(time::now(), start);

        far.restart();
        let doomed = far.clone();
        time::after_func(SECOND, move || doomed.kill());
        assert!(panic_of(|| far.run(|| time::sleep(HOUR))).contains("\"far\" has gone down"));
        Ok(())
    });
}

#[test]
fn a_context_keeps_its_deadline_when_the_first_to_watch_it_crashes() {
    on_network(|network| {
        // The later crash comes at the very moment of the deadline.
        for (name, life) in [("early", SECOND), ("late", HOUR)] {
            let (far, ended) = (network.add_host(name), Chan::<()>::new(0));
            let (context, _cancel) = Context::background().with_timeout(HOUR);
            let (shared, closer, start) = (context.clone(), ended.clone(), time::now());
            far.run(move || shared.on_done(|| ()).detach());
            let _watch = context.on_done(move || closer.close());
            time::sleep(life);
            far.crash();
            ended.recv();
            assert_eq!(time::since(start), HOUR);
        }
        Ok(())
    });
}

#[test]
fn its_waiters_take_no_message_and_no_lock() {
    on_network(|network| {
        let (far, jobs, lock) = (network.add_host("far"), Chan::new(1), Arc::new(Mutex::new(())));
        let (held, receiver) = (lock.lock(), jobs.receiver());
        far.go(move || receiver.recv());
        for lock in [lock.clone(), lock.clone()] {
            far.go(move || drop(lock.lock()));
        }
        time::sleep(SECOND);
        let survivor = go({
            let lock = lock.clone();
            move || drop(lock.lock())
        });
        time::sleep(SECOND);
        // This wakes the first in line, which then never runs.
        drop(held);
        far.crash();
        jobs.send(1).unwrap();
        assert_eq!(jobs.recv(), Some(1));
        assert!(survivor.join().is_ok());
        Ok(())
    });
}

#[test]
fn a_kill_tells_the_peers_and_a_crash_does_not() {
    on_network(|network| {
        let echo = start_echo(network);
        let mut conn = TcpStream::connect("echo:7")?;
        ping(&conn)?;
        echo.kill();
        assert_eq!((conn.read(&mut [0])?, kind(TcpStream::connect("echo:7"))), (0, ErrorKind::ConnectionRefused));

        echo.restart();
        let mut conn = TcpStream::connect("echo:7")?;
        echo.crash();
        assert!(!echo.is_up());
        assert_eq!([kind(conn.read(&mut [0])), kind(TcpStream::connect("echo:7"))], [ErrorKind::TimedOut; 2]);

        echo.restart();
        let conn = TcpStream::connect("echo:7")?;
        echo.crash();
        echo.restart();
        assert_eq!(kind(ping(&conn)), ErrorKind::ConnectionReset);
        ping(&TcpStream::connect("echo:7")?)
    });
}

#[test]
fn a_host_can_restart_itself() {
    on_network(|network| {
        let starts = Chan::new(3);
        let (sender, after) = (starts.sender(), starts.sender());
        let host = network.start_host("far", move || sender.send("start").map_err(io::Error::other));
        starts.recv();
        host.clone().go(move || {
            host.restart();
            after.send("after its end")
        });
        time::sleep(SECOND);
        assert_eq!((starts.recv(), starts.len()), (Some("start"), 0));
        Ok(())
    });
}

#[test]
fn the_error_of_a_program_fails_the_simulation() {
    let main = || drop(Network::new().start_host("far", || Err(io::Error::other("no disk"))));
    let message = *watchdog(|| catch_unwind(|| sim::run(1, main))).unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains(" \"far\", spawned at") && message.contains("no disk"), "{message}");
}
