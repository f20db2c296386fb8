//! Whatever ends a wait must reach the task.

use crate::{once_pending, support, tcp_pair, under_each_executor};
use futures_lite::future::poll_once;
use futures_lite::{AsyncReadExt, AsyncWriteExt};
use gopark::net::{Shutdown, TcpStream, is_closed};
use gopark::time::{Duration, Instant};
use gopark::{block_on, go};
use std::io::{self, ErrorKind};
use std::pin::pin;

fn send(mut stream: &TcpStream, bytes: &[u8]) {
    io::Write::write_all(&mut stream, bytes).unwrap();
}

async fn write_for_ever(mut stream: &TcpStream) -> io::Error {
    let chunk = vec![0; 1 << 20];
    loop {
        if let Err(error) = stream.write(&chunk).await {
            return error;
        }
    }
}

#[test]
fn close_ends_a_pending_read_and_a_pending_write() {
    under_each_executor(|run| {
        let ((reader, _a), (writer, _b)) = (tcp_pair(), tcp_pair());
        let closer = |stream: TcpStream| move || stream.close().unwrap();
        run(pin!(async {
            assert!(is_closed(&once_pending((&reader).read(&mut [0]), closer(reader.clone())).await.unwrap_err()));
            assert!(is_closed(&once_pending(write_for_ever(&writer), closer(writer.clone())).await));
        }));
    });
}

#[test]
fn a_deadline_ends_a_wait_and_can_be_lifted() {
    under_each_executor(|run| {
        let (mut near, far) = tcp_pair();
        run(pin!(async {
            let deadline = Instant::now() + Duration::from_millis(3);
            near.set_read_deadline(Some(deadline)).unwrap();
            assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::TimedOut);
            assert!(Instant::now() >= deadline);
            send(&far, b"x");
            assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::TimedOut);
            near.set_read_deadline(None).unwrap();
            assert_eq!(near.read(&mut [0]).await.unwrap(), 1);

            near.set_write_deadline(Some(Instant::now() + Duration::from_millis(10))).unwrap();
            assert_eq!(write_for_ever(&near).await.kind(), ErrorKind::TimedOut);
        }));
    });
}

#[test]
fn a_deadline_that_is_brought_forward_binds_a_pending_read() {
    under_each_executor(|run| {
        for first in [None, Some(Instant::now() + Duration::from_secs(3600))] {
            let (mut near, _far) = tcp_pair();
            near.set_read_deadline(first).unwrap();
            let other = near.clone();
            let hurry = move || other.set_read_deadline(Some(Instant::now() + Duration::from_millis(1))).unwrap();
            run(pin!(async {
                assert_eq!(once_pending(near.read(&mut [0]), hurry).await.unwrap_err().kind(), ErrorKind::TimedOut);
            }));
        }
    });
}

#[test]
fn a_deadline_that_is_put_off_is_kept_to() {
    under_each_executor(|run| {
        let (mut near, _far) = tcp_pair();
        run(pin!(async {
            let start = Instant::now();
            near.set_read_deadline(Some(start + Duration::from_millis(2))).unwrap();
            let _ = poll_once(near.read(&mut [0])).await;
            near.set_read_deadline(Some(start + Duration::from_millis(10))).unwrap();
            assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::TimedOut);
            assert!(start.elapsed() >= Duration::from_millis(10));
        }));
    });
}

#[test]
fn the_end_of_the_stream_is_seen_after_a_short_read() {
    under_each_executor(|run| {
        for round in 0..60 {
            let (mut near, far) = tcp_pair();
            let last_words = move || (send(&far, b"bye"), far.shutdown(Shutdown::Write).unwrap()).1;
            run(pin!(async {
                let mut buf = [0; 64];
                // The data and the FIN come before the first poll, before the next, or during the wait.
                if round % 3 == 1 {
                    assert!(poll_once(near.read(&mut buf)).await.is_none());
                }
                let count = match round % 3 {
                    2 => once_pending(near.read(&mut buf), last_words).await,
                    _ => (last_words(), near.read(&mut buf).await).1,
                };
                assert_eq!(count.unwrap(), 3);
                assert_eq!(near.read(&mut buf).await.unwrap(), 0);
            }));
        }
    });
}

#[test]
fn polled_and_parking_reads_may_alternate() {
    support::on_all_procs(|| {
        let (mut near, mut far) = tcp_pair();
        let echo = go(move || io::copy(&mut far.clone(), &mut far).unwrap());
        for round in 0..1500_u32 {
            send(&near, &round.to_be_bytes());
            let mut buf = [0; 16];
            let count = if round % 5 < 2 { io::Read::read(&mut near, &mut buf) } else { block_on(near.read(&mut buf)) };
            assert_eq!(buf[..count.unwrap()], round.to_be_bytes());
        }
        near.shutdown(Shutdown::Write).unwrap();
        assert_eq!(echo.join().unwrap(), 6000);
    });
}

#[test]
fn every_one_of_many_tasks_on_a_socket_is_served() {
    support::on_all_procs(|| {
        let (near, far) = tcp_pair();
        let readers =
            [(); 200].map(|()| near.clone()).map(|mut near| go(move || block_on(near.read(&mut [0])).unwrap()));
        support::settle(&gopark::Handle::current().unwrap());
        (0..20).for_each(|_| send(&far, &[0; 10]));
        assert_eq!(readers.map(|reader| reader.join().unwrap()), [1; 200]);
    });
}

#[test]
fn a_socket_is_polled_on_after_its_runtime_is_gone() {
    support::with_each_runtime(|runtime| {
        let (mut near, far) = tcp_pair();
        assert!(runtime.run(|| block_on(poll_once(near.read(&mut [0]))).is_none()));
        drop(runtime);
        assert_eq!(block_on(once_pending(near.read(&mut [0]), move || send(&far, b"x"))).unwrap(), 1);
    });
}

#[test]
fn a_task_is_woken_when_the_runtime_that_last_polled_it_is_dropped() {
    use futures_lite::{AsyncReadExt, future};
    use std::sync::Arc;
    use std::task::{Context, Wake, Waker};

    struct Bell(gopark::Chan<()>);

    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.close();
        }
    }

    crate::support::with_each_runtime(|runtime| {
        let ((near, mut far), rung, mut byte) = (gopark::net::UnixStream::pair().unwrap(), gopark::Chan::new(0), [0]);
        let (mut reader, waker) = (&near, Waker::from(Arc::new(Bell(rung.clone()))));
        let mut read = std::pin::pin!(AsyncReadExt::read(&mut reader, &mut byte));
        assert!(runtime.run(|| read.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()));
        drop(runtime);
        std::io::Write::write_all(&mut far, b"x").unwrap();
        rung.recv();
        assert_eq!(future::block_on(read).unwrap(), 1);
    });
}
