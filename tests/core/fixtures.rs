//! Small tools that several subjects use.

use crate::support;
use gopark::net::{TcpListener, TcpStream};
use gopark::{Handle, JoinHandle, Runtime, Stats, go};
use std::io::{self, Read};
use std::process::Output;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ThreadId};
use std::time::Duration;

pub const MILLISECOND: Duration = Duration::from_millis(1);
/// Longer than the watchdog waits.
pub const HOUR: Duration = Duration::from_secs(3600);
/// More than the kernel buffers for a connection that nobody reads.
pub const FLOOD: usize = 32 << 20;

/// A shared count that the runtime knows nothing of, so that using it never parks.
#[derive(Clone, Default)]
pub struct Count(Arc<AtomicUsize>);

impl Count {
    pub fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// Keeps the thread busy, and makes no call to the runtime.
    pub fn spin_until(&self, count: usize) {
        while self.get() < count {
            std::hint::spin_loop();
        }
    }

    pub fn park_until(&self, count: usize) {
        support::wait_until(|| self.get() >= count);
    }

    pub fn add_on_drop(&self) -> OnDrop<impl FnMut() + use<>> {
        let count = self.clone();
        OnDrop(move || count.add())
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// The id of the M's thread.
pub fn thread_id() -> ThreadId {
    gopark::with_os_thread(|| thread::current().id())
}

pub fn stats() -> Stats {
    Handle::current().unwrap().stats()
}

/// The number of Ms, once it has reached `least`. An M may run goroutines just before sysmon counts it.
pub fn threads_from(least: usize, runtime: &Runtime) -> usize {
    support::watchdog(|| support::wait_until(|| runtime.stats().threads >= least));
    runtime.stats().threads
}

/// A runtime with no thread to spare, in which sysmon cannot hide a fault by retaking a P.
pub fn capped(procs: usize) -> Runtime {
    support::build(Runtime::builder().procs(procs).max_threads(procs))
}

/// Starts `count` goroutines, each with a clone of `f` and its number.
pub fn go_many<T: Send + 'static>(
    count: usize,
    f: impl FnOnce(usize) -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    std::iter::repeat_n(f, count).enumerate().map(|(number, f)| go(move || f(number))).collect()
}

pub fn join_all<T>(handles: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    handles.into_iter().map(|handle| handle.join().unwrap()).collect()
}

/// Starts `f`, and returns once it has parked.
pub fn go_parked<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    go_parked_on(&Handle::current().unwrap(), f)
}

pub fn go_parked_on<T: Send + 'static>(runtime: &Handle, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let started = Count::default();
    let handle = runtime.go(with!(started => {
        started.add();
        f()
    }));
    started.park_until(1);
    support::settle(runtime);
    handle
}

/// A `move` closure over clones of the named variables.
macro_rules! with {
    ($($name:ident),+ => $body:expr) => {{
        $(let $name = $name.clone();)+
        move || $body
    }};
}
pub(crate) use with;

pub fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// The two ends of a new connection.
pub fn pair() -> (TcpStream, TcpStream) {
    pair_on(&listener())
}

pub fn pair_on(listener: &TcpListener) -> (TcpStream, TcpStream) {
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Closes with a reset. That leaves no port in TIME_WAIT, of which repeated runs would use up the supply.
pub fn reset(stream: TcpStream) {
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
}

pub fn read_byte(mut stream: &TcpStream) -> io::Result<u8> {
    let mut byte = [0];
    stream.read_exact(&mut byte).map(|()| byte[0])
}

/// One read, with room to spare.
pub fn read_some(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut buffer = [0; 256];
    stream.read(&mut buffer).map(|count| buffer[..count].to_vec())
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
