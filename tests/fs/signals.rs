//! Signals. Each test has a process of its own, which signals only itself.

use crate::support::{PROCS, alone, in_child, runtime, wait_until};
use gopark::context::{Context, Error};
use gopark::signal::{self, Signal};
use gopark::{Chan, go, select};
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

/// The handler has run when this returns.
fn raise(signal: Signal) {
    // SAFETY: it only sends a signal to this thread.
    assert_eq!(unsafe { libc::raise(signal.number()) }, 0);
}

/// Whatever started the tests may have left `signal` ignored.
fn set_action(signal: Signal, action: libc::sighandler_t) {
    // SAFETY: the action is `SIG_DFL` or `SIG_IGN`.
    unsafe { libc::signal(signal.number(), action) };
}

fn signal_threads() -> usize {
    let names = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("comm"));
    names.filter(|name| std::fs::read(name).is_ok_and(|name| name == b"gopark-signal\n")).count()
}

#[test]
fn every_subscription_gets_its_signals() {
    alone(|| {
        for procs in PROCS {
            runtime(procs).run(|| {
                let one = signal::notify(&[Signal::User1, Signal::User1]).unwrap();
                let both = signal::notify(&[Signal::User1, Signal::Hangup]).unwrap();
                for _ in 0..20 {
                    go(|| raise(Signal::Hangup));
                    assert_eq!(both.recv(), Some(Signal::Hangup));
                    go(|| raise(Signal::User1));
                    assert_eq!((&both).into_iter().next(), Some(Signal::User1));
                    let never = Chan::<()>::new(0);
                    select! {
                        recv(one) -> signal => assert_eq!(signal, Some(Signal::User1)),
                        recv(never) -> _ => unreachable!(),
                    }
                }
            });
        }
    });
}

#[test]
fn a_flood_of_one_signal_hides_no_other() {
    alone(|| {
        let signals = signal::notify(&[Signal::Hangup, Signal::Terminate]).unwrap();
        (0..1000).for_each(|_| raise(Signal::Hangup));
        raise(Signal::Terminate);
        let mut seen = signals.iter().inspect(|_| raise(Signal::Hangup)).take(5);
        assert!(seen.any(|signal| signal == Signal::Terminate));
    });
}

#[test]
fn the_default_action_returns_with_the_last_subscription() {
    let output = in_child(
        |command| command,
        || {
            set_action(Signal::Terminate, libc::SIG_DFL);
            let [first, second] = [(); 2].map(|()| signal::notify(&[Signal::Terminate]).unwrap());
            drop(first);
            raise(Signal::Terminate);
            eprint!("{}", second.recv().unwrap());
            drop(second);
            raise(Signal::Terminate);
        },
    );
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(libc::SIGTERM), &b"SIGTERM"[..]));
}

#[test]
fn an_ignored_signal_is_ignored_again() {
    alone(|| {
        set_action(Signal::Hangup, libc::SIG_IGN);
        let hangups = signal::notify(&[Signal::Hangup]).unwrap();
        raise(Signal::Hangup);
        assert_eq!(hangups.recv(), Some(Signal::Hangup));
        drop(hangups);
        raise(Signal::Hangup);
    });
}

#[test]
fn the_first_signal_ends_the_context_and_the_second_the_process() {
    let output = in_child(
        |command| command,
        || {
            set_action(Signal::Interrupt, libc::SIG_DFL);
            runtime(1).run(|| {
                let parent = Context::background().with_value(7);
                let (context, _cancel) =
                    signal::notify_context(&parent, &[Signal::Interrupt, Signal::Terminate]).unwrap();
                assert_eq!((context.err(), context.value()), (None, Some(&7)));
                go(|| raise(Signal::Terminate));
                context.done().recv();
                assert_eq!(context.err(), Some(Error::Canceled));
                eprint!("{}", context.cause().unwrap().downcast_ref::<Signal>().unwrap());
                raise(Signal::Interrupt);
            })
        },
    );
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(libc::SIGINT), &b"SIGTERM"[..]));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn no_thread_outlasts_its_subscription() {
    alone(|| {
        let (parent, cancel_parent) = Context::background().with_cancel();
        let subscription = signal::notify(&[Signal::User2]).unwrap();
        let receiver = subscription.clone();
        let (_own, cancel) = signal::notify_context(&Context::background(), &[Signal::User1]).unwrap();
        let (child, _cancel) = signal::notify_context(&parent, &[Signal::User1]).unwrap();
        wait_until(|| signal_threads() == 3);
        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
        let _expires = signal::notify_context(&brief, &[Signal::User1]).unwrap();
        // Nobody receives this one.
        raise(Signal::User2);
        drop((subscription, cancel, cancel_parent));
        assert_eq!((receiver.recv(), child.err()), (None, Some(Error::Canceled)));
        let _already_ended = signal::notify_context(&parent, &[Signal::User1]).unwrap();
        wait_until(|| signal_threads() == 0);
    });
}

#[test]
fn an_empty_list_is_an_error() {
    assert_eq!(signal::notify(&[]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(signal::notify_context(&Context::background(), &[]).unwrap_err().kind(), ErrorKind::InvalidInput);
}
