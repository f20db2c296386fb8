//! A socket belongs to no runtime: it may be older than one, shared by several, and outlive them.

use crate::fixtures::*;
use crate::support::{self, with_each_runtime};
use gopark::net::{TcpStream, is_closed};
use std::io::{self, Write};
use std::thread;

#[test]
fn a_socket_moves_between_runtimes_and_threads() {
    let (mut near, far) = support::watchdog(pair);
    let (far, lasting) = (&far, support::runtime(2));
    near.write_all(&[0]).unwrap();
    assert_eq!(read_byte(far).unwrap(), 0);
    with_each_runtime(|passing| {
        for runtime in [&passing, &lasting, &passing] {
            let reader = go_parked_on(&runtime.handle(), with!(far => read_some(&far)));
            (&near).write_all(&[1]).unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), [1]);
        }
        drop(passing);
        let reader = thread::spawn(with!(far => read_some(&far)));
        (&near).write_all(&[2]).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), [2]);
    });
}

#[test]
fn two_runtimes_take_turns_at_one_socket_and_lose_no_wake_up() {
    with_each_runtime(|first| {
        let (second, (near, far)) = (support::runtime(1), pair());
        first.go(move || io::copy(&mut &far, &mut &far));
        for round in 0..=255 {
            let exchange = || (&near).write_all(&[round]).and_then(|()| read_some(&near)).unwrap();
            let reply = match round % 3 {
                0 => first.run(exchange),
                1 => second.run(exchange),
                _ => exchange(),
            };
            assert_eq!(reply, [round]);
        }
    });
}

#[test]
fn a_listener_outlives_goroutines_abandoned_in_accept() {
    with_each_runtime(|runtime| {
        let (listener, heir) = (listener(), support::runtime(1));
        let accept = with!(listener => listener.accept().map(|(_, peer)| peer));
        let abandoned = [(); 3].map(|()| go_parked_on(&runtime.handle(), accept.clone()));
        let queued_behind = go_parked_on(&heir.handle(), accept);
        drop(runtime);
        assert!(abandoned.into_iter().all(|acceptor| acceptor.join().is_err()));
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(queued_behind.join().unwrap().unwrap(), client.local_addr().unwrap());
        let (near, far) = pair_on(&listener);
        assert_eq!(near.local_addr().unwrap(), far.peer_addr().unwrap());
    });
}

#[test]
fn a_stream_outlives_goroutines_abandoned_in_read_and_write() {
    with_each_runtime(|runtime| {
        let (near, mut far) = pair();
        go_parked_on(&runtime.handle(), with!(near => read_byte(&near)));
        go_parked_on(&runtime.handle(), with!(near => read_byte(&near)));
        go_parked_on(&runtime.handle(), with!(near => (&near).write_all(&vec![0; FLOOD])));
        drop(runtime);
        far.write_all(&[1]).unwrap();
        assert_eq!(read_byte(&near).unwrap(), 1);
        let drain = thread::spawn(move || io::copy(&mut &far, &mut io::sink()));
        (&near).write_all(&[2]).unwrap();
        near.close().unwrap();
        assert!(drain.join().unwrap().is_ok());
        assert!(is_closed(&read_byte(&near).unwrap_err()));
    });
}

#[test]
fn a_stream_is_usable_whenever_its_busy_runtime_is_dropped() {
    // Alone, because each runtime that abandons goroutines keeps its threads.
    support::alone(|| {
        let (near, far) = pair();
        thread::spawn(move || io::copy(&mut &far, &mut &far));
        for round in 0..90 {
            let runtime = support::runtime(support::PROCS[round % 3]);
            let chat = with!(near => while (&near).write_all(&[0]).and_then(|()| read_some(&near)).is_ok() {});
            let chatters = [(); 3].map(|()| runtime.go(chat.clone()));
            thread::sleep(MILLISECOND / 40 * round as u32);
            drop(runtime);
            assert!(chatters.into_iter().all(|chatter| chatter.join().is_err()));
            (&near).write_all(&[1]).unwrap();
            while !read_some(&near).unwrap().contains(&1) {}
        }
    });
}
