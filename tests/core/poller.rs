//! No readiness is lost, and none reaches the wrong socket.

use crate::fixtures::*;
use crate::support::{self, PROCS, alone, on_all_procs, ports, process, watchdog};
use gopark::net::{Shutdown, TcpStream};
use gopark::{go, yield_now};
use socket2::SockRef;
use std::io::{self, ErrorKind, Read, Write};
use std::thread;
use std::time::Duration;

/// A pair whose second end has waited in the poller, and has just made a short read.
fn pair_after_short_read() -> (TcpStream, TcpStream) {
    let (mut near, far) = pair();
    let reader = go_parked(move || (read_some(&far).unwrap(), far));
    near.write_all(b"first").unwrap();
    let (received, far) = reader.join().unwrap();
    assert_eq!(received, b"first");
    (near, far)
}

/// Runs `test` on a new pair and on a used one, with and without a poll between its sending and its reading.
fn in_every_state(test: fn(TcpStream, TcpStream, &dyn Fn())) {
    on_all_procs(|| {
        for make in [pair, pair_after_short_read] {
            for pause in [Duration::ZERO, MILLISECOND] {
                let (near, far) = make();
                test(near, far, &|| gopark::time::sleep(pause));
            }
        }
    });
}

#[test]
fn data_and_fin_that_arrive_together_are_both_read() {
    in_every_state(|mut near, far, pause| {
        near.write_all(b"last").unwrap();
        near.shutdown(Shutdown::Write).unwrap();
        pause();
        assert_eq!(read_some(&far).unwrap(), b"last");
        assert_eq!(read_some(&far).unwrap(), b"");
        assert_eq!(read_some(&far).unwrap(), b"");
    });
}

#[test]
fn data_and_a_reset_that_arrive_together_are_both_read() {
    in_every_state(|mut near, far, pause| {
        near.write_all(b"last").unwrap();
        reset(near);
        pause();
        assert_eq!(read_some(&far).unwrap(), b"last");
        assert_eq!(read_some(&far).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn data_behind_an_urgent_mark_is_read() {
    in_every_state(|mut near, far, pause| {
        near.write_all(b"before").unwrap();
        SockRef::from(&near).send_out_of_band(b"!").unwrap();
        near.write_all(b"after").unwrap();
        pause();
        assert_eq!(read_some(&far).unwrap(), b"before");
        assert_eq!(read_some(&far).unwrap(), b"after");
    });
}

#[test]
fn shutting_down_its_own_end_wakes_a_reader() {
    in_every_state(|_near, far, _| {
        let reader = go_parked(with!(far => read_some(&far)));
        far.shutdown(Shutdown::Read).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"");
    });
}

#[test]
fn many_conversations_lose_no_wake_up() {
    on_all_procs(|| {
        join_all(go_many(8, |number| {
            let (mut near, far) = pair();
            let echo = move || io::copy(&mut &far, &mut &far).unwrap();
            if number == 0 {
                drop(thread::spawn(echo))
            } else {
                drop(go(echo))
            }
            for round in 0..300 {
                let (message, mut reply) = (vec![round as u8; 1 + round * 37 % 500], vec![0; 1 + round * 37 % 500]);
                message.chunks(200).for_each(|piece| near.write_all(piece).unwrap());
                near.read_exact(&mut reply).unwrap();
                assert_eq!(reply, message);
            }
        }));
    });
}

#[test]
fn sysmon_polls_while_every_p_is_busy() {
    for procs in PROCS {
        watchdog(|| {
            let (runtime, reader, mut near) = loop {
                let (runtime, (near, far)) = (capped(procs), pair());
                let reader = go_parked_on(&runtime.handle(), move || read_byte(&far));
                // A reader that lost its P on a loaded machine looks parked, and may not be.
                if runtime.stats().retakes == 0 {
                    break (runtime, reader, near);
                }
            };
            // Once every thread that is allowed spins, no P is retaken and no M is free to poll.
            let spinning = Count::default();
            let spin = with!(spinning => {
                spinning.add();
                spinning.spin_until(procs + 1);
            });
            let spinners: Vec<_> = (0..procs).map(|_| runtime.go(spin.clone())).collect();
            spinning.park_until(procs);
            near.write_all(&[1]).unwrap();
            support::wait_until(|| runtime.stats().woken_by_sysmon == 1 && runtime.stats().global_queue == 1);
            spinning.add();
            join_all(spinners);
            assert_eq!(reader.join().unwrap().unwrap(), 1);
        });
    }
}

#[test]
fn a_socket_that_is_always_ready_starves_nobody() {
    watchdog(|| {
        capped(1).run(|| {
            let ((mut near, far), stop) = (pair(), Count::default());
            near.write_all(&[1]).unwrap();
            let busy = go(with!(stop => while stop.get() == 0 {
                far.peek(&mut [0]).unwrap();
            }));
            (0..3).for_each(|_| gopark::time::sleep(MILLISECOND));
            stop.add();
            busy.join().unwrap();
        });
    });
}

#[test]
fn a_reused_descriptor_sees_nothing_of_its_last_owner() {
    on_all_procs(|| {
        join_all(go_many(6, |_| {
            let listener = listener();
            for round in 0..60 {
                let (mut near, far) = pair_on(&listener);
                let reader = go(with!(far => read_some(&far)));
                yield_now();
                near.write_all(&[round]).unwrap();
                assert_eq!(reader.join().unwrap().unwrap(), [round]);
                // This leaves events on their way as the descriptors close.
                near.write_all(b"stale").unwrap();
                reset(near);
                far.close().unwrap();
            }
        }));
    });
}

#[test]
fn amid_churn_a_connect_has_a_peer_or_is_refused() {
    on_all_procs(|| {
        let (_reserved, refusing) = ports::refusing("127.0.0.1:0");
        join_all(go_many(6, move |_| {
            let listener = listener();
            for _ in 0..50 {
                let (near, _far) = pair_on(&listener);
                assert_eq!(near.peer_addr().unwrap(), listener.local_addr().unwrap());
                reset(near);
                assert_eq!(TcpStream::connect(refusing).unwrap_err().kind(), ErrorKind::ConnectionRefused);
            }
        }));
    });
}

#[test]
fn an_idle_runtime_with_parked_sockets_uses_no_processor() {
    const WINDOW: Duration = Duration::from_millis(250);
    alone(|| {
        let runtime = support::runtime(8);
        runtime.run(|| {
            let listener = listener();
            for (near, far) in (0..200).map(|_| pair_on(&listener)) {
                far.set_read_timeout(Some(HOUR)).unwrap();
                go(move || read_byte(&near));
                go(move || read_byte(&far));
            }
            go(move || listener.accept());
        });
        support::settle(&runtime.handle());
        // The first window may hold the end of the work above.
        let used = (0..8).map(|_| {
            let before = process::cpu_time();
            thread::sleep(WINDOW);
            process::cpu_time() - before
        });
        let quiet = used.inspect(|used| println!("{used:?} in {WINDOW:?}")).position(|used| used < WINDOW / 1000);
        assert!(quiet.is_some(), "it never used less than 1 ms a second");
        assert_eq!(runtime.stats().goroutines, 401);
    });
}
