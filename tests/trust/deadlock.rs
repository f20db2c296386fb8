//! The deadlock report: that it comes, and that it never comes early.

use crate::support;
use crate::support::child::{ends_with, runtime, say};
use gopark::context::Context;
use gopark::net::{TcpListener, TcpStream};
use gopark::signal::{self, Signal};
use gopark::sync::{Mutex, WaitGroup};
use gopark::time::{self, Duration};
use gopark::{Chan, GoBuilder, Runtime, blocking, go, select};
use std::io::{self, Read, Write};
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::thread;

const REPORT: &str = "gopark: fatal error: all goroutines are asleep - deadlock!";
/// A false alarm is a thing that does not happen, so it has no event. The first search is after 100 ms.
const LULL: Duration = Duration::from_millis(250);

fn block_for_ever() {
    Chan::<()>::new(0).recv();
}

/// `wait` must be left in peace. The deadlock that follows shows that a report was possible.
#[track_caller]
fn is_no_deadlock(wait: impl FnOnce() + Send) {
    ends_with(2, &["the wait ended", REPORT], || {
        runtime().run(|| {
            wait();
            say("the wait ended");
            block_for_ever();
        })
    });
}

/// Another process, which runs `script` after a lull.
fn later(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("sleep {}; {script}", LULL.as_secs_f64()));
    shell
}

/// A socket that another process will write one byte to.
fn socket_with_a_late_peer() -> (TcpStream, process::Child) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = std::os::fd::OwnedFd::from(listener.accept().unwrap().0);
    (near, blocking(|| later("printf x").stdout(Stdio::from(far)).spawn().unwrap()))
}

#[test]
fn the_report_shows_each_goroutine_and_what_it_waits_for() {
    let main = ["goroutine 1 \"main\" [sync.WaitGroup.Wait", "spawned at tests/trust/deadlock.rs:"];
    ends_with(2, &[REPORT, "goroutines: 3", main[0], main[1], "\"worker\" [sync.Mutex.Lock", "[chan receive"], || {
        runtime().run(|| {
            let (lock, group) = (Arc::new(Mutex::new(())), WaitGroup::new());
            let (_held, wanted) = (lock.lock(), lock.clone());
            GoBuilder::new().name("worker").go(move || drop(wanted.lock())).unwrap();
            group.go(block_for_ever);
            group.wait();
        })
    });
}

#[test]
fn it_comes_on_the_safe_runtime() {
    ends_with(2, &[REPORT, "goroutines: 2"], || {
        Runtime::thread_per_goroutine().unwrap().run(|| go(block_for_ever).join().unwrap())
    });
}

#[test]
fn it_comes_for_a_wait_inside_blocking() {
    ends_with(2, &[REPORT], || runtime().run(|| blocking(block_for_ever)));
}

#[test]
fn it_comes_while_standard_error_is_locked() {
    ends_with(2, &[REPORT], || {
        let _locked = io::stderr().lock();
        runtime().run(block_for_ever);
    });
}

#[test]
fn it_comes_after_a_socket_was_used_and_closed() {
    ends_with(2, &[REPORT], || {
        runtime().run(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let server = go(move || listener.accept().unwrap().0.read_exact(&mut [0]).unwrap());
            support::settle(&gopark::Handle::current().unwrap());
            TcpStream::connect(address).unwrap().write_all(b"x").unwrap();
            server.join().unwrap();
            block_for_ever();
        })
    });
}

#[test]
fn it_comes_once_the_last_plain_thread_has_exited() {
    ends_with(2, &["the thread ends", REPORT], || {
        thread::spawn(|| (thread::sleep(LULL), say("the thread ends")));
        runtime().run(block_for_ever);
    });
}

#[test]
fn it_comes_once_a_plain_thread_has_stopped_the_last_timer() {
    ends_with(2, &["the timer stops", REPORT], || {
        runtime().run(|| {
            let timer = time::after_func(Duration::from_secs(3600), || ());
            thread::spawn(move || (thread::sleep(LULL), say("the timer stops"), timer.stop()));
            block_for_ever();
        })
    });
}

#[test]
fn it_comes_once_for_two_runtimes_that_wait_for_each_other() {
    let stuck = || {
        let other = runtime();
        runtime().run(|| other.run(block_for_ever));
    };
    for ending in crate::support::child::endings(&[], stuck) {
        ending.expect(2, &[REPORT, "[chan receive", "[join"]);
        assert_eq!(ending.text.matches(REPORT).count(), 1);
    }
}

#[test]
fn the_builder_turns_it_off() {
    ends_with(crate::support::child::killed_by(libc::SIGTERM), &[], || {
        let _killer = later(&format!("kill {}", process::id())).spawn().map(|child| child.id());
        support::build(Runtime::builder().detect_deadlock(false)).run(block_for_ever);
    });
}

#[test]
fn a_plain_thread_may_still_send() {
    is_no_deadlock(|| {
        let chan = Chan::new(0);
        let sender = chan.sender();
        thread::spawn(move || (thread::sleep(LULL), sender.send(())));
        chan.recv();
    });
}

#[test]
fn a_goroutine_that_blocks_its_thread_may_still_send() {
    is_no_deadlock(|| go(|| thread::sleep(LULL)).join().unwrap());
}

#[test]
fn timers_and_deadlines_may_still_fire() {
    is_no_deadlock(|| {
        select! { recv(time::after(LULL)) -> _ => {} }
        let (context, _cancel) = Context::background().with_timeout(LULL);
        context.done().recv();
    });
}

#[test]
fn a_timer_may_still_start_a_goroutine() {
    is_no_deadlock(|| {
        let chan = Chan::<()>::new(0);
        let sender = chan.sender();
        time::after_func(LULL, move || sender.close());
        chan.recv();
    });
}

#[test]
fn a_socket_may_still_become_ready() {
    is_no_deadlock(|| {
        let (mut conn, mut peer) = socket_with_a_late_peer();
        conn.read_exact(&mut [0]).unwrap();
        blocking(|| peer.wait()).unwrap();
    });
}

#[test]
fn a_plain_thread_may_still_hear_from_its_socket() {
    is_no_deadlock(|| {
        let ((mut conn, mut peer), chan) = (socket_with_a_late_peer(), Chan::new(0));
        let sender = chan.sender();
        thread::spawn(move || sender.send(conn.read_exact(&mut [0])).is_ok());
        chan.recv().unwrap().unwrap();
        blocking(|| peer.wait()).unwrap();
    });
}

#[test]
#[cfg(feature = "futures-io")]
fn a_socket_may_still_wake_an_executor_that_waits_on_a_channel() {
    use futures_lite::AsyncRead;
    use std::task::{self, Wake, Waker};

    struct Bell(Chan<()>);

    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.close();
        }
    }

    is_no_deadlock(|| {
        let ((conn, mut peer), bell) = (socket_with_a_late_peer(), Arc::new(Bell(Chan::new(0))));
        let waker = Waker::from(bell.clone());
        let mut conn = std::pin::pin!(conn);
        if conn.as_mut().poll_read(&mut task::Context::from_waker(&waker), &mut [0]).is_pending() {
            bell.0.recv();
        }
        blocking(|| peer.wait()).unwrap();
    });
}

#[test]
fn a_signal_may_still_arrive() {
    is_no_deadlock(|| {
        let signals = signal::notify(&[Signal::User1]).unwrap();
        let mut sender = blocking(|| later(&format!("kill -USR1 {}", process::id())).spawn()).unwrap();
        assert_eq!(signals.recv(), Some(Signal::User1));
        blocking(|| sender.wait()).unwrap();
    });
}

#[test]
fn another_runtime_may_still_send() {
    is_no_deadlock(|| runtime().run(|| time::sleep(LULL)));
}

#[test]
fn a_child_process_may_still_end() {
    is_no_deadlock(|| {
        let seconds = LULL.as_secs_f64().to_string();
        assert!(gopark::process::Command::new("sleep").arg(seconds).status().unwrap().success());
    });
}

#[cfg(all(feature = "io-uring", target_os = "linux"))]
#[test]
fn the_threads_of_an_idle_ring_do_not_hide_a_deadlock() {
    ends_with(2, &["synced", REPORT], || {
        support::build(Runtime::builder().io_uring(true)).run(|| {
            gopark::fs::File::open(env!("CARGO_TARGET_TMPDIR")).unwrap().sync_all().unwrap();
            say("synced");
            block_for_ever();
        })
    });
}

#[test]
fn a_callback_is_given_each_deadlock_and_may_end_it() {
    ends_with(0, &[], || {
        let dumps = Chan::new(0);
        let sender = dumps.sender();
        let builder = gopark::Runtime::builder().on_deadlock(move |dump| sender.send(dump.to_owned()).unwrap());
        let runtime = crate::support::build(builder);
        (0..2).for_each(|_| assert!(runtime.run(|| dumps.recv()).unwrap().contains("\"main\" [chan receive")));
    });
}
