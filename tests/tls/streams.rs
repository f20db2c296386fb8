use crate::support::{on_all_procs, on_procs, watchdog};
use crate::{certs, established, pattern, pipe, secure, secure_with, settle, tcp, unix};
use gopark::net::tls::{TlsStream, rustls, rustls_error};
use gopark::net::{AnyConn, Shutdown, is_closed};
use gopark::time::{self, Duration, Instant};
use gopark::{go, scope, sim};
use std::io::{self, ErrorKind, IoSlice, Read, Write};

fn soon() -> Option<Instant> {
    Some(Instant::now() + Duration::from_millis(2))
}

/// Sends `len` bytes through an echo, from one goroutine, while another reads them back.
fn assert_echoes((client, server): (TlsStream, TlsStream), len: usize) {
    let (sent, mut received) = (pattern(len), Vec::new());
    scope(|scope| {
        scope.go(|| io::copy(&mut &server, &mut &server).and_then(|_| server.close()).unwrap());
        scope.go(|| (&client).write_all(&sent).and_then(|()| client.shutdown(Shutdown::Write)).unwrap());
        (&client).read_to_end(&mut received).unwrap();
    });
    assert!(received == sent);
}

#[test]
fn one_goroutine_reads_while_another_writes_against_back_pressure() {
    on_all_procs(|| [tcp, unix, pipe].into_iter().for_each(|conns| assert_echoes(secure(conns()), 2 << 20)));
}

#[test]
fn tls_1_2_works_too() {
    on_all_procs(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(rustls::pki_types::pem::PemObject::from_pem_file(certs::path("ca.pem")).unwrap()).unwrap();
        let builder =
            rustls::ClientConfig::builder_with_provider(certs::client_config().as_ref().crypto_provider().clone());
        let builder = builder.with_protocol_versions(&[&rustls::version::TLS12]).unwrap();
        let config = builder.with_root_certificates(roots).with_no_client_auth().into();
        for conns in [tcp, pipe] {
            let pair = secure_with(conns(), &config, &certs::server_config());
            assert_echoes(pair.clone(), 100_000);
            assert_eq!(pair.0.protocol_version(), Some(rustls::ProtocolVersion::TLSv1_2));
        }
    });
}

#[test]
fn tls_runs_inside_tls() {
    on_all_procs(|| {
        let (client, server) = secure(tcp());
        let inner = secure((AnyConn::new(client), AnyConn::new(server)));
        assert!(inner.0.is_pollable());
        assert_echoes(inner, 300_000);
    });
}

#[test]
fn a_plain_connection_is_upgraded_in_mid_stream_without_a_runtime() {
    watchdog(|| {
        let (mut near, mut far) = tcp();
        near.write_all(b"STARTTLS").unwrap();
        far.read_exact(&mut [0; 8]).unwrap();
        let (client, mut server) = secure((near, far));
        // Dropping the server is what sends its close_notify.
        let serving = std::thread::spawn(move || server.write_all(b"secret").unwrap());
        assert_eq!(io::read_to_string(client).unwrap(), "secret");
        serving.join().unwrap();
    });
}

#[test]
fn writers_do_not_interleave() {
    on_all_procs(|| {
        const LEN: usize = 200_000;
        let (client, mut server) = secure(unix());
        for (byte, mut client) in (0..4).zip(std::iter::repeat(client)) {
            let half = vec![byte; LEN / 2];
            go(move || assert_eq!(client.write_vectored(&[IoSlice::new(&half); 2]).unwrap(), LEN));
        }
        let mut received = vec![0; 4 * LEN];
        server.read_exact(&mut received).unwrap();
        assert!(received.chunks(LEN).all(|message| message.iter().all(|&byte| byte == message[0])));
    });
}

#[test]
fn a_half_closed_stream_still_carries_the_answer() {
    on_all_procs(|| {
        let (mut client, mut server) = established(tcp());
        client.write_all(b"question").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.write(b"more").unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(io::read_to_string(&server).unwrap(), "question");
        server.write_all(b"answer").and_then(|()| server.close()).unwrap();
        assert_eq!(io::read_to_string(&client).unwrap(), "answer");
    });
}

#[test]
fn an_end_without_close_notify_is_an_error_after_the_data() {
    on_all_procs(|| {
        let (mut client, mut server) = established(tcp());
        client.write_all(b"part").unwrap();
        client.get_ref().close().unwrap();
        let mut received = Vec::new();
        assert_eq!(server.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!(received, b"part");
    });
}

#[test]
fn a_damaged_record_fails_the_stream_for_good() {
    on_procs(2, || {
        let (mut client, mut server) = established(tcp());
        client.write_all(b"sound").unwrap();
        client.get_ref().write_all(&[&[23, 3, 3, 0, 32][..], &[0; 32]].concat()).unwrap();
        let mut received = Vec::new();
        let first = server.read_to_end(&mut received).unwrap_err();
        assert_eq!(received, b"sound");
        for error in [first, server.read(&mut [0]).unwrap_err(), server.write(b"x").unwrap_err()] {
            assert_eq!(rustls_error(&error), Some(&rustls::Error::DecryptError));
        }
        server.close().unwrap();
        let told = client.read(&mut [0]).unwrap_err();
        assert_eq!(rustls_error(&told), Some(&rustls::Error::AlertReceived(rustls::AlertDescription::BadRecordMac)));
    });
}

#[test]
fn close_ends_a_parked_read_write_and_handshake() {
    on_all_procs(|| {
        for ((client, _server), is_established) in [(established(unix()), true), (secure(unix()), false)] {
            scope(|scope| {
                scope.go(|| assert!(is_closed(&(&client).read(&mut [0]).unwrap_err())));
                scope.go(|| assert!(is_closed(&(&client).write_all(&vec![0; 1 << 20]).unwrap_err())));
                settle();
                assert_eq!(client.peer_certificates().len(), usize::from(is_established));
                client.close().unwrap();
            });
            assert!(is_closed(&client.close().unwrap_err()));
            assert!(is_closed(&client.set_deadline(None).unwrap_err()));
        }
    });
}

#[test]
fn a_handshake_goes_on_after_a_time_out() {
    on_all_procs(|| {
        for conns in [tcp, pipe] {
            let pair = secure(conns());
            pair.0.set_deadline(soon()).unwrap();
            assert_eq!(pair.0.handshake().unwrap_err().kind(), ErrorKind::TimedOut);
            pair.0.set_deadline(None).unwrap();
            assert_echoes(pair, 1000);
        }
    });
}

#[test]
fn a_read_goes_on_after_a_time_out_in_mid_record() {
    on_all_procs(|| {
        let ((near, mut tap), (mut feed, far)) = (unix(), unix());
        let (mut client, server) = secure((near, far));
        let (mut from_server, mut to_client) = (feed.clone(), tap.clone());
        go(move || io::copy(&mut from_server, &mut to_client));
        let sending = go(move || client.write_all(&pattern(10_000)).map(|()| client));
        // Enough for the handshake and for a part of the record.
        let mut passed = 0;
        let serving = go(move || server.handshake().map(|()| server));
        while passed < 9_900 {
            let mut buf = vec![0; 9_900 - passed];
            let count = tap.read(&mut buf).unwrap();
            feed.write_all(&buf[..count]).unwrap();
            passed += count;
        }
        let (client, mut server) = (sending.join().unwrap().unwrap(), serving.join().unwrap().unwrap());
        server.set_read_deadline(soon()).unwrap();
        assert_eq!(server.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        server.set_read_deadline(None).unwrap();
        client.close().unwrap();
        io::copy(&mut tap, &mut feed).unwrap();
        let mut received = Vec::new();
        server.read_to_end(&mut received).unwrap();
        assert!(received == pattern(10_000));
    });
}

/// Writes `bytes` to a peer that is not reading, until a write times out in mid-record. Returns the count.
fn write_until_stuck(stream: &TlsStream, bytes: &[u8]) -> usize {
    let mut written = 0;
    loop {
        let count = scope(|scope| {
            let writing = scope.go(|| stream.clone().write(&bytes[written..]));
            settle();
            stream.set_write_deadline(Some(Instant::now())).unwrap();
            writing.join().unwrap()
        });
        stream.set_write_deadline(None).unwrap();
        match count {
            Ok(count) => written += count,
            Err(error) => break assert_eq!(error.kind(), ErrorKind::TimedOut),
        }
    }
    written
}

#[test]
fn a_write_goes_on_after_a_time_out() {
    on_all_procs(|| {
        for conns in [unix, pipe] {
            let ((mut client, mut server), sent) = (established(conns()), pattern(1 << 20));
            let written = write_until_stuck(&client, &sent);
            let receiving = go(move || {
                let mut received = Vec::new();
                server.read_to_end(&mut received).map(|_| received)
            });
            sent[written..].chunks(50_000).for_each(|piece| client.write_all(piece).unwrap());
            client.close().unwrap();
            assert!(receiving.join().unwrap().unwrap() == sent);
        }
    });
}

#[test]
fn what_a_write_has_counted_arrives_with_no_further_call() {
    on_all_procs(|| {
        for conns in [unix, pipe] {
            let ((mut client, mut server), sent) = (established(conns()), pattern(1 << 20));
            let written = write_until_stuck(&client, &sent);
            client.set_write_deadline(Some(Instant::now())).unwrap();
            assert_eq!(client.flush().unwrap_err().kind(), ErrorKind::TimedOut);
            let mut received = vec![0; written];
            server.read_exact(&mut received).unwrap();
            assert!(received == sent[..written]);
        }
    });
}

#[test]
fn a_drop_or_a_close_loses_nothing_that_was_counted_without_saying_so() {
    on_all_procs(|| {
        let with_backlog = || {
            let (client, server) = established(unix());
            let writing = gopark::go({
                let mut client = client.clone();
                move || client.write(&pattern(1 << 20)).unwrap()
            });
            settle();
            client.set_write_deadline(Some(Instant::now())).unwrap();
            (writing.join().unwrap(), client, server)
        };
        let (written, client, mut server) = with_backlog();
        drop(client);
        server.read_exact(&mut vec![0; written]).unwrap();

        let (_, mut client, _server) = with_backlog();
        client.write(b"more").unwrap_err();
        assert_eq!(client.close().unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn close_and_drop_give_a_backlog_five_seconds() {
    sim::run(1, || {
        let with_backlog = || {
            let (mut client, server) = established(pipe());
            client.set_write_deadline(Some(time::now() + Duration::from_secs(1))).unwrap();
            client.write_all(b"counted").unwrap();
            (client, server)
        };
        let (client, server) = with_backlog();
        let closing = go(move || client.close());
        time::sleep(Duration::from_secs(4));
        assert_eq!(io::read_to_string(server).unwrap(), "counted");
        closing.join().unwrap().unwrap();

        let (client, _server) = with_backlog();
        assert_eq!(client.close().unwrap_err().kind(), ErrorKind::TimedOut);

        for (wait, expected) in [(4, &b"counted"[..]), (6, b"")] {
            let ((client, mut server), mut received) = (with_backlog(), Vec::new());
            drop(client);
            time::sleep(Duration::from_secs(wait));
            assert_eq!(server.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::UnexpectedEof);
            assert_eq!(received, expected);
        }
    });
}

#[test]
fn after_a_time_out_of_the_connection_itself_a_write_must_go_on_with_the_same_bytes() {
    sim::run(1, || {
        let (mut client, server) = established(pipe());
        client.set_deadline(Some(time::now())).and_then(|()| client.set_deadline(None)).unwrap();
        client.get_ref().set_write_deadline(Some(time::now())).unwrap();
        assert_eq!(client.write(b"first").unwrap_err().kind(), ErrorKind::TimedOut);
        client.get_ref().set_write_deadline(None).unwrap();
        assert_eq!(client.write(b"other").unwrap_err().kind(), ErrorKind::InvalidInput);
        go(move || client.write_all(b"first").and_then(|()| client.close()).unwrap());
        assert_eq!(io::read_to_string(server).unwrap(), "first");
    });
}

#[test]
fn closing_after_a_write_timed_out_does_not_pass_for_a_clean_end() {
    on_all_procs(|| {
        let (client, mut server) = established(unix());
        write_until_stuck(&client, &pattern(1 << 20));
        assert_eq!(client.close().unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(server.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    });
}

#[test]
fn a_write_after_its_deadline_sends_nothing() {
    on_procs(2, || {
        let (mut client, server) = established(tcp());
        client.set_deadline(Some(Instant::now())).unwrap();
        assert_eq!(client.write(b"late").unwrap_err().kind(), ErrorKind::TimedOut);
        client.set_deadline(None).unwrap();
        client.write_all(b"in time").and_then(|()| client.close()).unwrap();
        assert_eq!(io::read_to_string(server).unwrap(), "in time");
    });
}

#[test]
fn close_waits_for_room_no_longer_than_a_deadline_that_is_ahead() {
    for (deadline, wait) in [(None, 5), (Some(0), 5), (Some(1), 1), (Some(9), 5)] {
        let waited = sim::run(1, move || {
            let ((client, _server), start) = (established(pipe()), time::now());
            client.set_write_deadline(deadline.map(|seconds| start + Duration::from_secs(seconds))).unwrap();
            client.close().unwrap();
            time::since(start)
        });
        assert_eq!(waited, Duration::from_secs(wait), "{deadline:?}");
    }
}
