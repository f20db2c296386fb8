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

/// Past the time in which a signal is taken for a repeat of the last.
fn let_a_second_pass() {
    gopark::time::sleep(Duration::from_millis(1010));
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
            let_a_second_pass();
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
        let child = gopark::process::Command::new("sh").args(["-c", "kill -HUP $$"]).status().unwrap();
        assert!(child.success(), "a child of a process under nohup must ignore SIGHUP too");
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
fn nothing_outlasts_its_subscription() {
    alone(|| {
        let (parent, cancel_parent) = Context::background().with_cancel();
        let subscription = signal::notify(&[Signal::User2]).unwrap();
        let receiver = subscription.clone();
        let (_own, cancel) = signal::notify_context(&Context::background(), &[Signal::User1]).unwrap();
        let (child, _cancel) = signal::notify_context(&parent, &[Signal::User1]).unwrap();
        assert!(gopark::debug::dump().contains("background goroutines: 4"));
        let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
        let _expires = signal::notify_context(&brief, &[Signal::User1]).unwrap();
        // Nobody receives this one.
        raise(Signal::User2);
        drop((subscription, cancel, cancel_parent));
        assert_eq!((receiver.recv(), child.err()), (None, Some(Error::Canceled)));
        let _already_ended = signal::notify_context(&parent, &[Signal::User1]).unwrap();
        wait_until(|| !gopark::debug::dump().contains("goroutines"));
    });
}

#[test]
fn an_empty_list_is_an_error() {
    assert_eq!(signal::notify(&[]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(signal::notify_context(&Context::background(), &[]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

/// As `timeout` sends them. A third, after a pause, is meant.
fn shut_down_under_two_signals() {
    set_action(Signal::Terminate, libc::SIG_DFL);
    let (context, _cancel) = signal::notify_context(&Context::background(), &[Signal::Terminate]).unwrap();
    raise(Signal::Terminate);
    context.done().recv();
    raise(Signal::Terminate);
    eprint!("graceful");
    let_a_second_pass();
    raise(Signal::Terminate);
}

#[test]
fn a_repeat_within_a_second_does_not_end_the_process() {
    let output = in_child(|command| command, shut_down_under_two_signals);
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(libc::SIGTERM), &b"graceful"[..]));
}

#[test]
#[cfg(target_os = "linux")]
fn the_first_process_of_a_container_exits_with_the_signals_status() {
    const NO_NAMESPACES: i32 = 77;
    // SAFETY: the forks have one thread each, and the only lock that they could lack is the allocator's.
    let as_first_process = || unsafe {
        let in_fork = |body: &dyn Fn() -> i32| {
            let mut status = 0;
            match libc::fork() {
                0 => libc::_exit(body()),
                child => libc::waitpid(child, &mut status, 0),
            };
            if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 1 }
        };
        std::process::exit(in_fork(&|| match libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWPID) {
            0 => in_fork(&|| (shut_down_under_two_signals(), 0).1),
            _ => NO_NAMESPACES,
        }))
    };
    let output = in_child(|command| command, as_first_process);
    match output.status.code() {
        Some(NO_NAMESPACES) => println!("not tested: this system gives no PID namespace"),
        code => assert_eq!((code, &output.stderr[..]), (Some(128 + libc::SIGTERM), &b"graceful"[..])),
    }
}

#[test]
fn other_handlers_are_called_whether_they_come_before_or_after() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    alone(|| {
        for (signal, is_first) in [(Signal::User1, true), (Signal::User2, false)] {
            let seen = Arc::new(AtomicBool::new(false));
            let hook = || signal_hook::flag::register(signal.number(), seen.clone()).unwrap();
            is_first.then(hook);
            let subscription = signal::notify(&[signal]).unwrap();
            (!is_first).then(hook);
            drop(subscription);
            for is_subscribed in [false, true, false, true] {
                let subscription = is_subscribed.then(|| signal::notify(&[signal]).unwrap());
                raise(signal);
                assert!(seen.swap(false, SeqCst));
                assert!(subscription.is_none_or(|subscription| subscription.recv() == Some(signal)));
            }
        }
    });
}
