use crate::{once_pending, tcp_pair, under_each_executor};
use futures_lite::future::{poll_fn, zip};
use futures_lite::{AsyncReadExt, AsyncWriteExt};
use gopark::net::{self, AnyConn, TcpListener, TcpStream, UdpSocket, UnixListener, UnixStream};
use std::io::{ErrorKind, IoSlice, IoSliceMut};
use std::pin::pin;

fn stream_pairs() -> [(AnyConn, AnyConn); 2] {
    let (tcp, unix) = (tcp_pair(), UnixStream::pair().unwrap());
    [(AnyConn::new(tcp.0), AnyConn::new(tcp.1)), (AnyConn::new(unix.0), AnyConn::new(unix.1))]
}

#[test]
fn more_than_the_buffers_hold_is_echoed_within_one_task() {
    let sent: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(24_000);
    under_each_executor(|run| {
        for (near, far) in stream_pairs() {
            let mut received = Vec::new();
            let send = async {
                (&near).write_all(&sent).await.unwrap();
                AsyncWriteExt::close(&mut &near).await.unwrap();
            };
            let echo = async {
                futures_lite::io::copy(&far, &far).await.unwrap();
                AsyncWriteExt::close(&mut &far).await.unwrap();
            };
            let receive = async { (&near).read_to_end(&mut received).await.unwrap() };
            run(pin!(async { _ = zip(zip(send, echo), receive).await }));
            assert!(received == sent);
        }
    });
}

#[test]
fn vectored_calls_skip_empty_slices_and_take_any_number() {
    under_each_executor(|run| {
        for (mut near, mut far) in stream_pairs() {
            run(pin!(async {
                let mut slices = vec![IoSlice::new(b""); 2000];
                slices.extend([IoSlice::new(b"ab"), IoSlice::new(b"cde")]);
                assert_eq!(near.write_vectored(&slices).await.unwrap(), 5);
                let (mut first, mut second) = ([0; 3], [0; 3]);
                let mut slices: Vec<_> = (0..2000).map(|_| IoSliceMut::new(&mut [])).collect();
                slices.extend([IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]);
                assert_eq!(far.read_vectored(&mut slices).await.unwrap(), 5);
                assert_eq!((&first, &second), (b"abc", b"de\0"));
                assert_eq!(far.read(&mut []).await.unwrap(), 0);
                assert_eq!(near.write_vectored(&[IoSlice::new(b"x"); 2000]).await.unwrap(), 1024);
            }));
        }
    });
}

#[test]
fn a_datagram_wakes_its_receiver() {
    under_each_executor(|run| {
        let [near, far] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let (from, to) = (near.local_addr().unwrap(), far.local_addr().unwrap());
        let send = move || _ = gopark::block_on(poll_fn(|context| near.poll_send_to(context, b"ping", to))).unwrap();
        run(pin!(async {
            let receive = poll_fn(|context| far.poll_recv_from(context, &mut [0; 8]));
            assert_eq!(once_pending(receive, send).await.unwrap(), (4, from));
        }));
    });
}

#[test]
fn a_connection_that_is_no_socket_says_that_it_cannot_be_polled() {
    let mut pipe = AnyConn::new(net::pipe().0);
    assert!(!pipe.is_pollable());
    assert_eq!(gopark::block_on(pipe.read(&mut [0])).unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(stream_pairs().iter().all(|(near, _)| near.is_pollable()));
}

#[test]
fn a_connection_wakes_its_listener() {
    under_each_executor(|run| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let unix = net::listen("unix", &format!("@gopark-bridge-{}", std::process::id())).unwrap();
        let (tcp_addr, unix_addr) = (tcp.local_addr().unwrap(), unix.local_addr().unwrap().to_string());
        let unix = unix.downcast_ref::<UnixListener>().unwrap();
        run(pin!(async {
            let connect = move || drop(TcpStream::connect(tcp_addr).unwrap());
            let (mut conn, _) = once_pending(poll_fn(|context| tcp.poll_accept(context)), connect).await.unwrap();
            assert_eq!(conn.read(&mut [0]).await.unwrap(), 0);
            let connect = move || drop(net::dial("unix", &unix_addr).unwrap());
            let (mut conn, _) = once_pending(poll_fn(|context| unix.poll_accept(context)), connect).await.unwrap();
            assert_eq!(conn.read(&mut [0]).await.unwrap(), 0);
        }));
    });
}

#[test]
fn a_time_out_ends_each_wait_and_harms_nothing() {
    use futures_lite::future::poll_once;
    use std::time::Duration;
    under_each_executor(|run| {
        let ((mut near, mut far), (mut writer, _reader)) = (tcp_pair(), UnixStream::pair().unwrap());
        near.set_read_timeout(Some(Duration::from_millis(2))).unwrap();
        writer.set_write_timeout(Some(Duration::from_millis(2))).unwrap();
        run(pin!(async {
            for _ in 0..2 {
                assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::TimedOut);
            }
            assert_eq!(writer.write_all(&vec![0; 4 << 20]).await.unwrap_err().kind(), ErrorKind::TimedOut);
            // The limit of a wait that was given up does not outlast a new setting.
            let _ = poll_once(near.read(&mut [0])).await;
            near.set_read_timeout(Some(Duration::from_secs(1000))).unwrap();
            let later = async {
                gopark::time::Sleep::new(Duration::from_millis(4)).await;
                far.write_all(b"x").await.unwrap();
            };
            assert_eq!(zip(near.read(&mut [0]), later).await.0.unwrap(), 1);
        }));
    });
}
