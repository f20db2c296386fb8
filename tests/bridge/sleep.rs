use crate::{support, under_each_executor};
use futures_lite::future::{or, poll_once};
use gopark::time::{Duration, Instant, Sleep};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Wake, Waker};

struct Report(Sender<()>);

impl Wake for Report {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

#[test]
fn a_sleep_is_never_early_and_the_shorter_one_wins() {
    under_each_executor(|run| {
        let start = Instant::now();
        let sleep = |duration| async move { (Sleep::new(duration).await, duration).1 };
        let short = Duration::from_millis(3);
        run(pin!(async { assert_eq!(or(sleep(Duration::MAX), sleep(short)).await, short) }));
        assert!(start.elapsed() >= short);
        run(pin!(async { assert!(poll_once(Sleep::until(start)).await.is_some()) }));
    });
}

#[test]
fn a_sleep_wakes_the_task_that_polled_it_last() {
    under_each_executor(|run| {
        let deadline = Instant::now() + Duration::from_millis(5);
        let mut sleep = Sleep::until(deadline);
        let _ = Pin::new(&mut sleep).poll(&mut Context::from_waker(Waker::noop()));
        run(pin!(sleep));
        assert!(Instant::now() >= deadline);
    });
}

#[test]
fn a_dropped_sleep_lets_its_waker_go() {
    support::on_all_procs(|| {
        let report = Arc::new(Report(mpsc::channel().0));
        let mut sleep = Sleep::new(Duration::from_secs(3600));
        assert!(Pin::new(&mut sleep).poll(&mut Context::from_waker(&report.clone().into())).is_pending());
        assert!(Arc::strong_count(&report) > 1);
        drop(sleep);
        assert_eq!(Arc::strong_count(&report), 1);
    });
}

#[test]
fn a_sleep_outlives_the_runtime_that_polled_it() {
    support::with_each_runtime(|runtime| {
        let (sender, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(Report(sender)));
        let mut sleep = Sleep::new(Duration::from_millis(30));
        let is_pending = runtime.run(|| Pin::new(&mut sleep).poll(&mut Context::from_waker(&waker)).is_pending());
        drop(runtime);
        if is_pending {
            woken.recv().unwrap();
        }
        assert!(Pin::new(&mut sleep).poll(&mut Context::from_waker(&waker)).is_ready());
    });
}
