//! Traces of real runs, replayed against the [`Model`].

use crate::model::Model;
use crate::support::{PROCS, settle, wait_until};
use crate::trace::Trace;
use gopark::net::{TcpListener, TcpStream};
use gopark::sync::{Mutex, WaitGroup};
use gopark::{Chan, GoBuilder, Handle, Runtime, blocking, go, scope, select, time, yield_now};
use serde_json::json;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;
use std::{hint, thread};

#[track_caller]
fn replayed(trace: Trace) -> Trace {
    Model::replay(&trace).unwrap_or_else(|problem| panic!("{problem}"));
    trace
}

fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Some of everything, at once.
fn medley() {
    let (numbers, total, group) = (Chan::new(0), Mutex::new(0), WaitGroup::new());
    scope(|s| {
        for _ in 0..4 {
            let (client, server) = socket_pair();
            s.go(move || io::copy(&mut &server, &mut &server));
            s.go(move || {
                for _ in 0..20 {
                    (&client).write_all(b"ping").unwrap();
                    (&client).read_exact(&mut [0; 4]).unwrap();
                }
            });
        }
        s.go(|| (0..200).for_each(|n| numbers.send(n).unwrap()));
        s.go(|| {
            let mut left = 200;
            while left > 0 {
                select! {
                    recv(numbers) -> _ => left -= 1,
                    recv(time::after(Duration::from_micros(20))) -> _ => {}
                }
            }
        });
        s.go(|| blocking(|| thread::sleep(Duration::from_millis(5))));
        for _ in 0..400 {
            s.go(|| {
                let mut total = total.lock();
                yield_now();
                *total += 1;
            });
        }
    });
    group.add(1);
    let done = group.clone();
    time::after_func(Duration::from_micros(100), move || done.done());
    group.wait();
    GoBuilder::new().own_thread(true).go(|| time::sleep(Duration::from_micros(100))).unwrap().join().unwrap();
    wait_until(|| Handle::current().unwrap().stats().goroutines == 1);
}

#[test]
fn each_goroutine_is_in_one_place_and_each_transition_is_legal() {
    for procs in PROCS {
        let trace = replayed(Trace::on_procs(procs, medley));
        assert_eq!(trace.dropped, 0);
        trace.assert_has([
            json!({ "kind": "spawn", "name": "main", "by": "thread" }),
            json!({ "kind": "enqueue", "why": "displaced" }),
            json!({ "kind": "ready", "why": "woken", "by": "M" }),
            json!({ "kind": "ready", "why": "timer" }),
            json!({ "kind": "pick", "source": "runnext" }),
            json!({ "kind": "park", "reason": "IO wait" }),
            json!({ "kind": "poll_desc", "from": "pdNil", "to": "pdWait" }),
            json!({ "kind": "syscall_enter" }),
            json!({ "kind": "timer_set" }),
            json!({ "kind": "m_state", "state": "spinning" }),
            json!({ "kind": "netpoll" }),
        ]);
    }
}

#[test]
fn so_too_with_a_thread_per_goroutine_and_in_a_simulation() {
    let work = || {
        let sleepers: Vec<_> = (0..20).map(|n| go(move || time::sleep(Duration::from_micros(100 * n)))).collect();
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    };
    let builder = |path: &_| Runtime::builder().procs(2).trace(std::path::Path::to_owned(path));
    let locked = replayed(Trace::written_by(|path| builder(path).build_thread_per_goroutine().unwrap().run(work)));
    locked.assert_has([json!({ "kind": "m_state", "state": "locked" })]);
    let simulated = replayed(Trace::written_by(|path| builder(path).simulate(1, work).unwrap()));
    simulated.assert_has([json!({ "kind": "pick", "source": "seed" }), json!({ "kind": "clock_jump", "ns": 100_000 })]);
}

#[test]
fn a_trace_that_dropped_events_says_so_and_still_replays() {
    for (procs, room) in [(1, 1), (1, 1500), (2, 97), (2, 3000), (8, 2500)] {
        let trace = replayed(Trace::of(Runtime::builder().procs(procs).trace_events(room), medley));
        assert_eq!(trace.events.len(), room);
        assert!(trace.dropped > 0);
    }
}

#[test]
fn the_model_refuses_a_trace_with_an_event_missing() {
    let whole = Trace::on_procs(1, medley);
    for kind in ["spawn", "enqueue", "pick", "run", "park", "ready", "acquire_p", "poll_desc", "syscall_enter"] {
        let mut events = whole.events.clone();
        events.remove(events.iter().position(|event| event["kind"] == kind).unwrap());
        assert!(Model::replay(&Trace { dropped: 0, earlier: Vec::new(), events }).is_err(), "without a {kind}");
    }
}

#[test]
fn a_full_ring_overflows_and_the_global_queue_gets_its_tick() {
    let trace = replayed(Trace::on_procs(1, || scope(|s| (0..2000).for_each(|_| drop(s.go(|| ()))))));
    // Unless sysmon took the P from the spawner, whose children then go straight to the global queue.
    if trace.count(json!({ "kind": "retake", "why": "computing" })) == 0 {
        trace.assert_has([
            json!({ "kind": "enqueue", "why": "overflow", "from": "local", "queue": "global" }),
            json!({ "kind": "pick", "source": "global_tick" }),
        ]);
    }
    trace.assert_has([json!({ "kind": "enqueue", "why": "batch", "from": "global", "queue": "local" })]);
}

#[test]
fn a_theft_names_its_victim() {
    let trace = replayed(Trace::on_procs(2, || {
        while Handle::current().unwrap().stats().steals == 0 {
            let has_run = AtomicBool::new(false);
            scope(|s| {
                (0..20).for_each(|_| drop(s.go(|| has_run.store(true, SeqCst))));
                while !has_run.load(SeqCst) {
                    hint::spin_loop();
                }
            });
        }
    }));
    trace.assert_has([json!({ "kind": "pick", "source": "stolen" })]);
}

#[test]
fn a_blocked_thread_loses_its_p() {
    let block = |announce: bool| {
        let (wake, woken) = mpsc::channel();
        go(move || wake.send(()));
        if announce { blocking(|| woken.recv()) } else { woken.recv() }.unwrap();
    };
    let trace = replayed(Trace::on_procs(1, || [true, false].into_iter().for_each(block)));
    assert!(trace.count(json!({ "kind": "retake", "by": "sysmon", "p": 0 })) >= 2);
    trace.assert_has([json!({ "kind": "handoff", "by": "sysmon", "p": 0 }), json!({ "kind": "new_m", "m": 2 })]);
}

#[test]
fn each_way_out_of_a_polled_wait_names_its_cause() {
    let trace = replayed(Trace::on_procs(1, || {
        let read_during = |act: fn(&TcpStream, &TcpStream)| {
            let (near, far) = socket_pair();
            let reader = near.clone();
            let reader = go(move || (&reader).read(&mut [0]).is_ok());
            settle(&Handle::current().unwrap());
            act(&near, &far);
            reader.join().unwrap()
        };
        assert!(read_during(|_, mut far| far.write_all(b"x").unwrap()));
        assert!(!read_during(|near, _| near.close().unwrap()));
        assert!(!read_during(|near, _| near.set_deadline(Some(time::now())).unwrap()));
        assert!(!read_during(|near, _| near.set_deadline(Some(time::now() + Duration::from_millis(200))).unwrap()));
    }));
    let leaves = |to, cause| json!({ "kind": "poll_desc", "slot": "rg", "from": "G", "to": to, "cause": cause });
    trace.assert_has([leaves("pdReady", "edge"), leaves("pdNil", "close"), leaves("pdNil", "set_deadline")]);
    trace.assert_has([leaves("pdNil", "timer"), json!({ "kind": "ready", "why": "netpoll" })]);
    assert_eq!(trace.count(json!({ "kind": "poll_open" })), trace.count(json!({ "kind": "poll_close" })));
}

#[test]
fn a_snapshot_of_a_running_program_replays() {
    let trace = Trace::written_by(|path| {
        let runtime = crate::support::build(Runtime::builder().procs(2).trace(path.with_extension("live.json")));
        let never = Chan::<()>::new(0);
        for never in [never.clone(), never.clone(), never.clone()] {
            runtime.go(move || never.recv());
        }
        settle(&runtime.handle());
        std::fs::copy(runtime.write_trace().unwrap(), path).unwrap();
        never.close();
    });
    assert_eq!(Model::replay(&trace).unwrap().goroutines(), 3);
    assert_eq!(trace.count(json!({ "kind": "park", "reason": "chan receive" })), 3);
}

#[cfg(all(feature = "io-uring", target_os = "linux"))]
#[test]
fn file_calls_through_a_ring_replay() {
    for procs in PROCS {
        let (scratch, mut calls) = (crate::trace::Scratch::new(), None);
        let trace = replayed(Trace::of(Runtime::builder().procs(procs).io_uring(true), || {
            // They share the position, so whoever reaps one call also wakes the next writer.
            let file = gopark::fs::File::create(scratch.0.join("file")).unwrap();
            scope(|s| {
                for _ in 0..8 {
                    s.go(|| (0..20).for_each(|_| (&file).write_all(b"x").unwrap()));
                }
            });
            calls = Handle::current().unwrap().stats().io_uring_calls;
        }));
        assert_eq!(trace.count(json!({ "kind": "park", "reason": "file IO" })) as u64, calls.unwrap_or(0));
    }
}
