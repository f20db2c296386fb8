use crate::support::{on_all_procs, on_procs};
use crate::{established, pattern, pipe, secure, settle, tcp, unix};
use futures_lite::future::zip;
use futures_lite::{AsyncReadExt, AsyncWriteExt};
use gopark::net::{AnyConn, is_closed};
use gopark::time::{Duration, Instant};
use gopark::{block_on, scope};
use std::io::{self, ErrorKind};

#[test]
fn one_task_polls_both_ends_from_the_handshake_on() {
    on_all_procs(|| {
        for conns in [tcp, unix] {
            let (client, server) = secure(conns());
            let (client, sent, mut received) = (AnyConn::new(client), pattern(2 << 20), Vec::new());
            assert!(client.is_pollable());
            let send = async {
                (&client).write_all(&sent).await?;
                AsyncWriteExt::close(&mut &client).await
            };
            let echo = async {
                futures_lite::io::copy(&server, &server).await?;
                AsyncWriteExt::close(&mut &server).await
            };
            let ((sending, echoing), receiving) = block_on(zip(zip(send, echo), (&client).read_to_end(&mut received)));
            sending.and(echoing).and(receiving).unwrap();
            assert!(received == sent);
        }
    });
}

#[test]
fn a_task_and_a_goroutine_share_the_handshake() {
    on_all_procs(|| {
        for round in 0..20 {
            let (client, server) = secure(tcp());
            scope(|scope| {
                let write =
                    || block_on(async { (&client).write_all(b"ping").await.and((&client).flush().await) }).unwrap();
                let read = || assert_eq!(io::read_to_string(&client).unwrap(), "ping");
                if round % 2 == 0 {
                    _ = (scope.go(write), scope.go(read));
                } else {
                    _ = (scope.go(read), scope.go(write));
                }
                io::copy(&mut io::Read::take(&server, 4), &mut &server).and_then(|_| server.close()).unwrap();
            });
        }
    });
}

#[test]
fn a_deadline_and_close_end_a_polled_read() {
    on_all_procs(|| {
        let (client, _server) = established(tcp());
        client.set_deadline(Some(Instant::now() + Duration::from_millis(2))).unwrap();
        assert_eq!(block_on((&client).read(&mut [0])).unwrap_err().kind(), ErrorKind::TimedOut);
        client.set_deadline(None).unwrap();
        scope(|scope| {
            scope.go(|| assert!(is_closed(&block_on((&client).read(&mut [0])).unwrap_err())));
            settle();
            client.close().unwrap();
        });
    });
}

#[test]
fn tls_over_a_pipe_says_that_it_cannot_be_polled() {
    on_procs(1, || {
        let (mut client, _server) = secure(pipe());
        assert!(!client.is_pollable());
        assert_eq!(block_on(client.read(&mut [0])).unwrap_err().kind(), ErrorKind::Unsupported);
    });
}
