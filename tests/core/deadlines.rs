//! Go's deadlines and std's time-outs.

use crate::fixtures::*;
use crate::support::{on_all_procs, ports, watchdog};
use gopark::net::TcpStream;
use gopark::{go, time};
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

#[track_caller]
fn assert_timed_out<T: std::fmt::Debug>(result: io::Result<T>) {
    assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
}

fn on_goroutines_and_a_thread(test: fn()) {
    on_all_procs(test);
    watchdog(test);
}

#[test]
fn a_deadline_lasts_until_it_is_set_again() {
    on_goroutines_and_a_thread(|| {
        let ((mut near, mut far), deadline) = (pair(), Instant::now() + 2 * MILLISECOND);
        far.set_read_deadline(Some(deadline)).unwrap();
        assert_timed_out(read_byte(&far));
        assert!(Instant::now() >= deadline);
        near.write_all(&[1]).unwrap();
        assert_timed_out(read_byte(&far));
        far.write_all(&[2]).unwrap();
        far.set_read_deadline(None).unwrap();
        assert_eq!(read_byte(&far).unwrap(), 1);
    });
}

#[test]
fn a_write_that_times_out_reports_what_it_sent() {
    on_goroutines_and_a_thread(|| {
        let (mut near, far) = pair();
        near.set_write_timeout(Some(5 * MILLISECOND)).unwrap();
        let sent = near.write(&vec![0; FLOOD]).unwrap();
        assert!(0 < sent && sent < FLOOD);
        near.set_write_deadline(Some(Instant::now())).unwrap();
        assert_timed_out(near.write(b"x"));
        drop(near);
        assert_eq!(io::copy(&mut &far, &mut io::sink()).unwrap(), sent as u64);
    });
}

#[test]
fn a_new_deadline_binds_calls_that_are_already_blocked() {
    on_all_procs(|| {
        for delay in [Duration::ZERO, MILLISECOND] {
            let ((near, _far), listener) = (pair(), listener());
            near.set_read_deadline(Some(Instant::now() + HOUR)).unwrap();
            let calls = [
                go_parked(with!(near => read_byte(&near).map(drop))),
                go_parked(with!(near => read_byte(&near).map(drop))),
                go_parked(with!(near => (&near).write_all(&vec![0; FLOOD]))),
                go_parked(with!(listener => listener.accept().map(drop))),
            ];
            near.set_deadline(Some(Instant::now() + delay)).unwrap();
            listener.set_deadline(Some(Instant::now() + delay)).unwrap();
            join_all(calls).into_iter().for_each(assert_timed_out);
        }
    });
}

#[test]
fn a_deadline_that_is_put_off_in_time_does_not_fire() {
    on_all_procs(|| {
        for later in [None, Some(Instant::now() + HOUR)] {
            let ((mut near, far), first) = (pair(), Instant::now() + 20 * MILLISECOND);
            far.set_read_deadline(Some(first)).unwrap();
            let reader = go_parked(with!(far => read_byte(&far)));
            far.set_read_deadline(later).unwrap();
            let was_in_time = Instant::now() < first;
            time::sleep((first + MILLISECOND).saturating_duration_since(Instant::now()));
            near.write_all(&[1]).unwrap();
            assert!(reader.join().unwrap().is_ok() || !was_in_time);
        }
    });
}

#[test]
fn a_time_out_starts_afresh_with_each_call() {
    on_goroutines_and_a_thread(|| {
        let (mut near, far) = pair();
        assert_eq!(far.set_read_timeout(Some(Duration::ZERO)).unwrap_err().kind(), ErrorKind::InvalidInput);
        far.set_read_timeout(Some(2 * MILLISECOND)).unwrap();
        assert_eq!(far.read_timeout().unwrap(), Some(2 * MILLISECOND));
        for _ in 0..3 {
            let start = Instant::now();
            assert_timed_out(read_some(&far));
            assert!(start.elapsed() >= 2 * MILLISECOND);
            near.write_all(&[1]).unwrap();
            far.set_read_timeout(Some(Duration::MAX)).unwrap();
            assert_eq!(read_some(&far).unwrap(), [1]);
            far.set_read_timeout(Some(2 * MILLISECOND)).unwrap();
        }
    });
}

#[test]
fn deadlines_that_race_with_data_lose_no_byte() {
    on_all_procs(|| {
        let ((mut near, far), mut received) = (pair(), Vec::new());
        go(move || {
            for byte in 0..=255 {
                time::sleep(Duration::from_micros(u64::from(byte % 8) * 20));
                near.write_all(&[byte]).unwrap();
            }
        });
        for round in 0.. {
            far.set_read_deadline(Some(Instant::now() + Duration::from_micros(round % 11 * 15))).unwrap();
            match read_some(&far) {
                Ok(bytes) if bytes.is_empty() => break,
                Ok(bytes) => received.extend(bytes),
                failure => assert_timed_out(failure),
            }
        }
        assert!(received.into_iter().eq(0..=255));
    });
}

#[test]
fn a_connect_that_gets_no_answer_times_out() {
    on_goroutines_and_a_thread(|| {
        let (_kept, address) = ports::silent("127.0.0.1:0");
        assert_timed_out(TcpStream::connect_timeout(&address, 5 * MILLISECOND));
    });
}
