//! TCP sockets behave as std's do, with Go's defaults.

use crate::fixtures::*;
use crate::support::{self, on_all_procs, ports, watchdog};
use gopark::net::{Shutdown, TcpListener, TcpStream};
use gopark::{Runtime, go};
use socket2::SockRef;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::OwnedFd;
use std::{net, thread};

fn with_small_buffers((near, far): (TcpStream, TcpStream)) -> (TcpStream, TcpStream) {
    [&near, &far].into_iter().for_each(|end| SockRef::from(end).set_send_buffer_size(64 << 10).unwrap());
    (near, far)
}

/// Sends more than the buffers hold through an echo, on three threads or goroutines.
fn echo_through(listener: &TcpListener, spawn: fn(Box<dyn FnOnce() + Send>)) {
    let (mut near, far) = with_small_buffers(pair_on(listener));
    assert_eq!(near.local_addr().unwrap(), far.peer_addr().unwrap());
    let (sent, mut received) = ((0..=250).collect::<Vec<u8>>().repeat(8000), Vec::new());
    spawn(Box::new(move || _ = io::copy(&mut &far, &mut &far).unwrap()));
    spawn(Box::new(with!(near, sent => {
        (&near).write_all(&sent).unwrap();
        near.shutdown(Shutdown::Write).unwrap();
    })));
    near.read_to_end(&mut received).unwrap();
    assert!(received == sent);
}

#[test]
fn every_byte_comes_back_over_ipv4() {
    on_all_procs(|| echo_through(&listener(), |f| drop(go(f))));
}

#[test]
fn every_byte_comes_back_over_ipv6() {
    if net::TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
    on_all_procs(|| echo_through(&TcpListener::bind("[::1]:0").unwrap(), |f| drop(go(f))));
}

#[test]
fn every_byte_comes_back_on_the_safe_runtime() {
    watchdog(|| Runtime::thread_per_goroutine().unwrap().run(|| echo_through(&listener(), |f| drop(go(f)))));
}

#[test]
fn every_byte_comes_back_on_plain_threads() {
    watchdog(|| echo_through(&listener(), |f| drop(thread::spawn(f))));
    on_all_procs(|| echo_through(&listener(), |f| drop(thread::spawn(f))));
}

#[test]
fn writers_take_turns_and_never_interleave() {
    const MESSAGE: usize = 200_000;
    on_all_procs(|| {
        let (near, mut far) = with_small_buffers(pair());
        go_many(8, move |number| {
            let message = vec![number as u8; MESSAGE];
            let pieces: Vec<_> = message.chunks(999).map(IoSlice::new).collect();
            let written = if number % 2 == 0 { (&near).write(&message) } else { (&near).write_vectored(&pieces) };
            assert_eq!(written.unwrap(), MESSAGE);
        });
        let mut received = Vec::new();
        far.read_to_end(&mut received).unwrap();
        assert_eq!(received.len(), 8 * MESSAGE);
        assert!(received.chunks(MESSAGE).all(|message| message[1..] == message[..MESSAGE - 1]));
    });
}

#[test]
fn readers_take_turns_and_get_each_byte_once() {
    on_all_procs(|| {
        let (mut near, far) = pair();
        let readers = go_many(100, move |_| read_byte(&far).unwrap());
        (0..100).for_each(|byte| near.write_all(&[byte]).unwrap());
        let mut bytes = join_all(readers);
        bytes.sort_unstable();
        assert!(bytes.into_iter().eq(0..100));
    });
}

#[test]
fn acceptors_share_a_listener() {
    on_all_procs(|| {
        let listener = listener();
        let address = listener.local_addr().unwrap();
        let acceptors = go_many(30, move |_| listener.incoming().next().unwrap().unwrap().peer_addr().unwrap());
        let clients = join_all(go_many(30, move |_| TcpStream::connect(address).unwrap()));
        let peers = join_all(acceptors);
        assert!(clients.iter().all(|client| peers.contains(&client.local_addr().unwrap())));
    });
}

#[test]
fn errors_have_the_kinds_of_std() {
    support::on_procs(2, || {
        let (taken, (_reserved, refusing)) = (listener(), ports::refusing("127.0.0.1:0"));
        assert_eq!(TcpListener::bind(taken.local_addr().unwrap()).unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(TcpStream::connect(refusing).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert_eq!(TcpStream::connect_timeout(&refusing, HOUR).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        for bad in ["", "127.0.0.1", "127.0.0.1:65536"] {
            assert_eq!(TcpListener::bind(bad).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(TcpStream::connect(&[][..]).unwrap_err().kind(), ErrorKind::InvalidInput);
        let second_choice = TcpStream::connect(&[refusing, taken.local_addr().unwrap()][..]).unwrap();
        assert_eq!(second_choice.peer_addr().unwrap(), taken.local_addr().unwrap());
    });
}

#[test]
fn a_reset_wakes_a_reader_and_fails_a_writer() {
    on_all_procs(|| {
        let (near, mut far) = pair();
        let reader = go_parked(with!(far => read_byte(&far)));
        reset(near);
        assert_eq!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(far.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn both_ends_have_the_defaults_of_go() {
    let (near, far) = watchdog(pair);
    for end in [near, far] {
        assert!(end.nodelay().unwrap() && SockRef::from(&end).keepalive().unwrap());
    }
    assert!(SockRef::from(&listener()).reuse_address().unwrap());
}

#[test]
fn peeks_and_empty_and_vectored_reads_lose_nothing() {
    on_all_procs(|| {
        let (mut near, mut far) = pair();
        assert_eq!(far.read(&mut []).unwrap(), 0);
        let peeker = go_parked(with!(far => far.peek(&mut [0; 8])));
        near.write_all(b"abc").unwrap();
        assert_eq!(peeker.join().unwrap().unwrap(), 3);
        assert_eq!(read_some(&far).unwrap(), b"abc");

        // The peek uses up the edge that a read after a short read would wait for.
        let peeker = go_parked(with!(far => far.peek(&mut [0; 8])));
        near.write_all(b"def").unwrap();
        assert_eq!(peeker.join().unwrap().unwrap(), 3);
        assert_eq!(read_some(&far).unwrap(), b"def");

        let reader = go_parked(with!(far => {
            let (mut first, mut second) = ([0], [0]);
            let count = (&far).read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]);
            (count.unwrap(), first, second)
        }));
        near.write_all(b"ghi").unwrap();
        assert_eq!(reader.join().unwrap(), (2, *b"g", *b"h"));
        assert_eq!(read_some(&far).unwrap(), b"i");
    });
}

#[test]
fn nonblocking_mode_is_a_flag_of_ours() {
    on_all_procs(|| {
        let (mut near, far) = pair();
        far.set_nonblocking(true).unwrap();
        assert_eq!(read_byte(&far).unwrap_err().kind(), ErrorKind::WouldBlock);
        far.set_nonblocking(false).unwrap();
        assert!(SockRef::from(&far).nonblocking().unwrap());
        let reader = go_parked(move || read_byte(&far));
        near.write_all(&[1]).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn sockets_convert_from_and_to_std() {
    on_all_procs(|| {
        let listener = TcpListener::from(net::TcpListener::bind("127.0.0.1:0").unwrap());
        let acceptor = go_parked(with!(listener => listener.accept().unwrap().0));
        let near = TcpStream::from(net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let mut far = acceptor.join().unwrap();
        assert!(OwnedFd::try_from(near.clone()).is_err(), "it has another handle");

        // Twice, because a descriptor that has been given back must have left the poller.
        let mut near = near;
        for byte in [1, 2] {
            let reader = go_parked(move || (read_byte(&near).unwrap(), near));
            far.write_all(&[byte]).unwrap();
            let (received, ours) = reader.join().unwrap();
            assert_eq!(received, byte);
            near = TcpStream::from(OwnedFd::try_from(ours).unwrap());
        }
    });
}
