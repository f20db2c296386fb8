//! Closing a socket that others are using.

use crate::fixtures::*;
use crate::support::{alone, on_all_procs, process};
use gopark::net::{Shutdown, TcpListener, TcpStream, is_closed};
use gopark::{go, yield_now};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::thread;

#[track_caller]
fn assert_closed<T: std::fmt::Debug>(result: io::Result<T>) {
    assert!(result.as_ref().is_err_and(is_closed), "{result:?}");
}

#[test]
fn close_wakes_every_blocked_call() {
    on_all_procs(|| {
        let (near, _far) = pair();
        let read = with!(near => read_byte(&near).map(drop));
        let write = with!(near => (&near).write_all(&vec![0; FLOOD]));
        let calls = [go_parked(read.clone()), go_parked(read.clone()), go_parked(write.clone()), go_parked(write)];
        let thread = thread::spawn(read);
        near.close().unwrap();
        join_all(calls).into_iter().chain(thread.join()).for_each(assert_closed);
    });
}

#[test]
fn every_call_after_close_says_so() {
    on_all_procs(|| {
        let ((mut near, far), listener) = (pair(), listener());
        near.clone().close().unwrap();
        assert_eq!(read_some(&far).unwrap(), b"");
        assert_closed(near.read(&mut [0]));
        assert_closed(near.read(&mut []));
        assert_closed(near.write(b"x"));
        assert_closed(near.peek(&mut [0]));
        assert_closed(near.peer_addr());
        assert_closed(near.shutdown(Shutdown::Both));
        assert_closed(near.set_deadline(None));
        assert_closed(near.try_clone());
        assert_closed(near.close());
        listener.close().unwrap();
        assert_closed(listener.accept());
        assert_closed(listener.close());
        assert!(!is_closed(&read_byte(&far).unwrap_err()), "the peer's close is an end of file");
    });
}

#[test]
fn only_the_last_handle_closes_on_drop() {
    on_all_procs(|| {
        let (near, far) = pair();
        let mut last = near.clone();
        drop(near);
        last.write_all(&[1]).unwrap();
        assert_eq!(read_byte(&far).unwrap(), 1);
        drop(last);
        assert_eq!(read_some(&far).unwrap(), b"");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has all of 127.0.0.0/8")]
fn a_port_is_free_as_soon_as_its_listener_is_closed() {
    // Alone, because a child that another test is starting holds every descriptor for a moment.
    alone(|| {
        on_all_procs(|| {
            // On an address of its own, no other test's connection can take the port in between.
            let mut listener = TcpListener::bind("127.0.0.77:0").unwrap();
            let address = listener.local_addr().unwrap();
            for round in 0..300 {
                let acceptor = go(with!(listener => listener.accept()));
                (0..round % 3).for_each(|_| yield_now());
                if round % 2 == 0 {
                    listener.as_fd();
                }
                listener.close().unwrap();
                listener = TcpListener::bind(address).unwrap();
                assert_closed(acceptor.join().unwrap());
            }
        });
    });
}

#[test]
fn close_wakes_a_reader_after_the_raw_descriptor_was_taken() {
    on_all_procs(|| {
        let (near, far) = pair();
        assert!(near.as_raw_fd() >= 0);
        let reader = go_parked(with!(near => read_byte(&near)));
        near.close().unwrap();
        assert_closed(reader.join().unwrap());
        assert_eq!(read_some(&far).unwrap(), b"");
    });
}

#[test]
fn after_close_a_borrowed_descriptor_is_dead_and_nobody_elses() {
    alone(|| {
        on_all_procs(|| {
            let ((early, _), (late, _)) = (pair(), pair());
            let borrowed = early.as_fd();
            early.close().unwrap();
            late.close().unwrap();
            let newcomers: Vec<TcpStream> = (0..4).flat_map(|_| <[_; 2]>::from(pair())).collect();
            for dead in [borrowed, early.as_fd(), late.as_fd()] {
                assert!(newcomers.iter().all(|newcomer| newcomer.as_raw_fd() != dead.as_raw_fd()));
                // SAFETY: the byte is valid for the read.
                assert_eq!(unsafe { libc::write(dead.as_raw_fd(), b"x".as_ptr().cast(), 1) }, -1);
            }
            let before = process::descriptors();
            drop(early);
            assert_eq!(process::descriptors(), before - 1);
        });
    });
}

#[test]
fn close_races_with_traffic_and_with_another_close() {
    on_all_procs(|| {
        let listener = listener();
        for round in 0..100 {
            let (near, far) = pair_on(&listener);
            go(move || (io::copy(&mut &far, &mut &far), reset(far)));
            let reader = go(with!(near => io::copy(&mut &near, &mut io::sink())));
            let writer = go(with!(near => (0..20).try_for_each(|_| (&near).write_all(b"traffic"))));
            (0..round % 4).for_each(|_| yield_now());
            let rival = go(with!(near => near.close()));
            assert_ne!(near.close().is_ok(), rival.join().unwrap().is_ok());
            assert_closed(reader.join().unwrap());
            assert!(writer.join().unwrap().err().is_none_or(|error| is_closed(&error)));
        }
    });
}
