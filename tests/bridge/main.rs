//! Sockets and timers as futures, under `block_on` and under an executor that is not ours.

#[path = "../support/mod.rs"]
mod support;

mod sleep;
mod sockets;
mod waking;

use gopark::net::{TcpListener, TcpStream};
use std::pin::Pin;

/// Runs a future to its end.
type Executor<'a> = &'a (dyn Fn(Pin<&mut dyn Future<Output = ()>>) + Sync);

/// Gives `test` each way of running a future: ours on goroutines and on a plain thread, and another's
/// on a plain thread and on a goroutine, where the scheduler has to call a waker that it does not know.
fn under_each_executor(test: impl Fn(Executor<'_>) + Sync) {
    let ours: Executor<'_> = &|future| gopark::block_on(future);
    let foreign: Executor<'_> = &|future| foreign_block_on(future);
    support::on_all_procs(|| test(ours));
    support::watchdog(|| test(ours));
    support::watchdog(|| test(foreign));
    support::on_all_procs(|| test(foreign));
}

#[inline(never)] // It uses a thread-local.
fn foreign_block_on(future: Pin<&mut dyn Future<Output = ()>>) {
    futures_lite::future::block_on(future);
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near, listener.accept().unwrap().0)
}

/// Runs `future`, and calls `event` on another thread once the future has had to wait.
async fn once_pending<T>(future: impl Future<Output = T>, event: impl FnOnce() + Send + 'static) -> T {
    let mut future = std::pin::pin!(future);
    assert!(futures_lite::future::poll_once(&mut future).await.is_none(), "it did not wait");
    let thread = std::thread::spawn(event);
    let output = future.await;
    thread.join().unwrap();
    output
}
