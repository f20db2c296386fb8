//! What datagram and Unix sockets add to std's.

use crate::fixtures::{Scratch, kind, parked};
use crate::support::on_all_procs;
use gopark::context::Context;
use gopark::net::{self, UdpSocket, UnixDatagram, UnixListener, UnixStream, is_closed};
use gopark::time;
use socket2::SockRef;
use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::time::Duration;

#[test]
fn a_context_closes_a_parked_recv_and_accept() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let (context, cancel) = Context::background().with_cancel();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (datagram, _peer) = UnixDatagram::pair().unwrap();
        let listener = UnixListener::bind(scratch.path("socket")).unwrap();
        let _guards = [context.close_on_done(&udp), context.close_on_done(&datagram), context.close_on_done(&listener)];
        let calls = [
            parked(move || udp.recv_from(&mut [0]).map(drop)),
            parked(move || datagram.recv(&mut [0]).map(drop)),
            parked(move || listener.accept().map(drop)),
        ];
        cancel.cancel();
        calls.into_iter().for_each(|call| assert!(is_closed(&call.join().unwrap().unwrap_err())));
    });
}

#[test]
fn send_to_waits_for_a_receiver_that_others_have_filled() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let path = scratch.path("socket");
        let receiver = UnixDatagram::bind(&path).unwrap();
        // A new sender each time, so that it is the receiver's queue that fills, and no sender's buffer.
        let send_once = || {
            let filler = UnixDatagram::unbound()?;
            filler.set_nonblocking(true).and_then(|()| filler.send_to(b"x", &path))
        };
        assert_eq!(std::iter::repeat_with(send_once).find_map(Result::err).unwrap().kind(), WouldBlock);

        let sender = UnixDatagram::unbound().unwrap();
        sender.set_write_timeout(Some(Duration::from_millis(2))).unwrap();
        assert_eq!(kind(sender.send_to(b"late", &path)), TimedOut);
        sender.set_write_timeout(None).unwrap();
        sender.set_deadline(Some(time::now() + Duration::from_millis(2))).unwrap();
        assert_eq!(kind(sender.send_to(b"late", &path)), TimedOut);
        sender.set_deadline(None).unwrap();
        let send = gopark::go(move || sender.send_to(b"last", &path));
        gopark::yield_now();
        while receiver.recv(&mut [0; 8]).unwrap() == 1 {}
        assert_eq!(send.join().unwrap().unwrap(), 4);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems have no event for it")]
fn send_to_sleeps_until_there_is_room_a_close_or_no_receiver() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let path = scratch.path("socket");
        let receiver = UnixDatagram::bind(&path).unwrap();
        let fill = || {
            let filler = UnixDatagram::unbound()?;
            filler.set_nonblocking(true).and_then(|()| filler.send_to(b"x", &path))
        };
        while fill().is_ok() {}
        let start = |sender: UnixDatagram| {
            let path = path.clone();
            let send = parked(move || sender.send_to(b"y", path));
            // One that tried at intervals would be asleep, and one that spun would never settle.
            crate::support::wait_until(|| {
                // Its socket's first edge may still wake it, once.
                let dump = gopark::debug::dump();
                assert!(!dump.contains("[sleep"), "{dump}");
                dump.contains("[future")
            });
            send
        };
        let sends = [(); 3].map(|()| start(UnixDatagram::unbound().unwrap()));
        (0..3).for_each(|_| _ = receiver.recv(&mut [0]).unwrap());
        sends.into_iter().for_each(|send| _ = send.join().unwrap().unwrap());

        let sender = UnixDatagram::unbound().unwrap();
        let send = start(sender.clone());
        let _bystander = UnixDatagram::bind(scratch.path("other")).unwrap();
        sender.send_to(b"not held up", scratch.path("other")).unwrap();
        sender.close().unwrap();
        assert!(is_closed(&send.join().unwrap().unwrap_err()));
        let send = start(UnixDatagram::unbound().unwrap());
        drop(receiver);
        assert_eq!(kind(send.join().unwrap()), std::io::ErrorKind::ConnectionRefused);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems have no event for it")]
fn send_to_sleeps_while_its_own_buffer_is_full() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let (path, sender) = (scratch.path("socket"), UnixDatagram::unbound().unwrap());
        let receiver = UnixDatagram::bind(&path).unwrap();
        sender.set_nonblocking(true).unwrap();
        let queued = (0..).take_while(|_| sender.send_to(&[0; 60_000], &path).is_ok()).count();
        sender.set_nonblocking(false).unwrap();
        let send = parked(move || sender.send_to(&[0; 60_000], path));
        let dump = gopark::debug::dump();
        assert!(dump.contains("[IO wait"), "{dump}");
        (0..=queued).for_each(|_| _ = receiver.recv(&mut [0]).unwrap());
        send.join().unwrap().unwrap();
    });
}

#[test]
fn send_to_loses_no_wake_up_among_many_senders() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let receiver = UnixDatagram::bind(scratch.path("socket")).unwrap();
        // Short datagrams fill the receiver's queue, and long ones a sender's own buffer.
        for len in [1, 1, 1, 2000] {
            let (sender, path) = (UnixDatagram::unbound().unwrap(), scratch.path("socket"));
            SockRef::from(&sender).set_send_buffer_size(if len == 1 { 1 << 20 } else { 4096 }).unwrap();
            gopark::go(move || (0..1000).for_each(|_| _ = sender.send_to(&vec![0; len], &path).unwrap()));
        }
        (0..4000).for_each(|_| _ = receiver.recv(&mut [0]).unwrap());
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems refuse the connection")]
fn a_unix_connect_waits_for_room_in_the_backlog() {
    on_all_procs(|| {
        let scratch = Scratch::new();
        let path = scratch.path("socket");
        let listener = UnixListener::bind(&path).unwrap();
        SockRef::from(&listener).listen(0).unwrap();
        let _filler = UnixStream::connect(&path).unwrap();
        assert_eq!(kind(net::Dialer::new().timeout(Duration::from_millis(2)).dial("unix", &path)), TimedOut);
        let connect = gopark::go(move || UnixStream::connect(&path));
        gopark::yield_now();
        listener.accept().unwrap();
        connect.join().unwrap().unwrap();
    });
}
