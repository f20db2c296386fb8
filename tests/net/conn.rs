//! What every stream does behind an `AnyConn`, and a listener of the user's.

use crate::fixtures::{kind, parked, pattern, tcp_pair};
use crate::support::on_all_procs;
use gopark::net::{self, Addr, AnyConn, AnyListener, Conn, Pipe, Shutdown, TcpStream, UnixStream, is_closed};
use gopark::{Chan, go, time};
use std::io::{self, ErrorKind::*, Read, Write};

fn on_every_stream(test: impl Fn(AnyConn, AnyConn) + Sync) {
    fn erase<C: Conn>((near, far): (C, C)) -> (AnyConn, AnyConn) {
        (AnyConn::new(near), AnyConn::new(far))
    }
    on_all_procs(|| {
        let pairs =
            [erase(tcp_pair()), erase(UnixStream::pair().unwrap()), erase(net::pipe()), erase(net::buffered_pipe(999))];
        pairs.into_iter().for_each(|(near, far)| test(near, far));
    });
}

#[test]
fn one_goroutine_reads_the_echo_while_another_writes_and_half_closes() {
    let sent = pattern(300_000);
    on_every_stream(|near, far| {
        go(move || io::copy(&mut &far, &mut &far).unwrap());
        let mut echoed = Vec::new();
        gopark::scope(|s| {
            s.go(|| (&near).write_all(&sent).and_then(|()| near.shutdown(Shutdown::Write)).unwrap());
            (&near).read_to_end(&mut echoed).unwrap();
        });
        assert!(echoed == sent);
    });
}

#[test]
fn close_ends_parked_reads_and_every_later_call() {
    on_every_stream(|near, far| {
        assert_eq!(near.read(&mut []).unwrap(), 0);
        let reads = [near.clone(), near.clone()].map(|near| parked(move || near.read(&mut [0])));
        near.close().unwrap();
        reads.into_iter().for_each(|read| assert!(is_closed(&read.join().unwrap().unwrap_err())));
        for result in [near.write(b"x").map(drop), near.close(), near.set_deadline(None), near.local_addr().map(drop)] {
            assert!(is_closed(&result.unwrap_err()));
        }
        assert_eq!(far.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_deadline_binds_a_parked_read_and_lasts_until_it_is_set_again() {
    on_every_stream(|near, far| {
        let reader = near.clone();
        let read = parked(move || reader.read(&mut [0]));
        near.set_deadline(Some(time::now() + std::time::Duration::from_millis(1))).unwrap();
        assert_eq!(kind(read.join().unwrap()), TimedOut);
        assert_eq!((kind(near.read(&mut [0])), kind(near.write(b"x"))), (TimedOut, TimedOut));
        near.set_deadline(None).unwrap();
        go(move || far.write(b"x").unwrap());
        assert_eq!(near.read(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn a_handle_downcasts_to_what_is_inside_however_often_it_is_erased() {
    let conn = AnyConn::new(AnyConn::new(tcp_pair().0));
    assert!(conn.downcast_ref::<TcpStream>().unwrap().nodelay().unwrap());
    assert!(conn.downcast_ref::<Pipe>().is_none());
}

struct InMemory(Chan<Pipe>);

impl net::Listener for InMemory {
    fn accept(&self) -> io::Result<(AnyConn, Addr)> {
        Ok((AnyConn::new(self.0.recv().ok_or_else(net::closed_error)?), self.local_addr()?))
    }

    fn close(&self) -> io::Result<()> {
        self.0.close();
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Addr> {
        Ok(Addr::Other("memory".into()))
    }
}

#[test]
fn a_listener_of_the_users_own_works_behind_the_handle() {
    let listener = AnyListener::new(InMemory(Chan::new(1)));
    listener.downcast_ref::<InMemory>().unwrap().0.send(net::pipe().0).unwrap();
    assert_eq!(listener.accept().unwrap().1.to_string(), "memory");
    assert_eq!(kind(listener.set_deadline(None)), Unsupported);
    listener.clone().close().unwrap();
    assert!(is_closed(&listener.incoming().next().unwrap().unwrap_err()));
}

/// A connection whose deadline setters and destructor wait.
struct Waits;

impl Waits {
    fn wait(&self) -> io::Result<()> {
        time::sleep(time::Duration::from_millis(1));
        Ok(())
    }
}

impl Drop for Waits {
    fn drop(&mut self) {
        self.wait().unwrap();
    }
}

impl Conn for Waits {
    fn read(&self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }
    fn write(&self, _: &[u8]) -> io::Result<usize> {
        Ok(0)
    }
    fn close(&self) -> io::Result<()> {
        Ok(())
    }
    fn local_addr(&self) -> io::Result<Addr> {
        Err(Unsupported.into())
    }
    fn peer_addr(&self) -> io::Result<Addr> {
        Err(Unsupported.into())
    }
    fn set_read_deadline(&self, _: Option<time::Instant>) -> io::Result<()> {
        self.wait()
    }
    fn set_write_deadline(&self, _: Option<time::Instant>) -> io::Result<()> {
        self.wait()
    }
}

#[test]
fn setting_a_deadline_and_dropping_a_handle_never_park() {
    let runtime = crate::support::build(gopark::Runtime::builder().procs(1).max_threads(1));
    crate::support::watchdog(|| {
        runtime.run(|| {
            let (conn, other) = (AnyConn::new(Waits), gopark::go(|| ()));
            conn.set_deadline(None).and(conn.set_read_deadline(None)).and(conn.set_write_deadline(None)).unwrap();
            drop(conn);
            assert!(!other.is_finished());
        });
    });
}
