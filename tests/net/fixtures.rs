//! What these tests share.

use crate::support::settle;
use gopark::net::{TcpListener, TcpStream};
use gopark::{Handle, JoinHandle, go};
use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, process};

/// A folder that is removed when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let folder = env::temp_dir().join(format!("gopark-net-{}-{}", process::id(), MADE.fetch_add(1, Relaxed)));
        fs::create_dir_all(&folder).unwrap();
        Scratch(folder)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().to_owned()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[track_caller]
pub fn kind<T: Debug>(result: io::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

pub fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

pub fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Starts `call` on a goroutine, and returns once it has parked.
pub fn parked<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let goroutine = go(call);
    settle(&Handle::current().unwrap());
    goroutine
}

/// Some containers have no IPv6, and there the tests of it have nothing to try.
pub fn has_ipv6() -> bool {
    std::net::UdpSocket::bind("[::1]:0").inspect_err(|error| eprintln!("skipped, for lack of IPv6: {error}")).is_ok()
}
