//! Descriptors and credentials over Unix sockets, and UDP's details and batches.

use crate::fixtures::{Scratch, has_ipv6, kind, parked, pattern};
use crate::support::{alone, on_all_procs, on_procs, process};
use gopark::net::{self, IpAddr, Outgoing, UCred, UdpSocket, UnixDatagram, UnixStream, is_closed};
use gopark::{go, time};
use std::io::{self, ErrorKind::*, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

fn assert_is_us(credentials: UCred) {
    // SAFETY: these take nothing.
    assert_eq!((credentials.uid, credentials.gid), unsafe { (libc::geteuid(), libc::getegid()) });
    assert_eq!(credentials.pid, cfg!(target_os = "linux").then(std::process::id));
}

#[test]
fn descriptors_cross_a_stream_once_and_in_order_however_long_the_write() {
    on_all_procs(|| {
        let ((near, far), sent) = (UnixStream::pair().unwrap(), pattern(1 << 20));
        let [(one, mut first), (two, mut second)] = [(); 2].map(|()| io::pipe().unwrap());
        first.write_all(b"1").and_then(|()| second.write_all(b"2")).unwrap();
        assert_is_us(near.peer_cred().unwrap());
        assert_eq!([kind(near.send_fds(b"", &[one.as_fd()])), kind(far.recv_message(&mut []))], [InvalidInput; 2]);
        let receiving = parked(move || {
            let (mut bytes, mut fds, mut buf) = (Vec::<u8>::new(), Vec::new(), vec![0; 1 << 16]);
            while let Some(message) = Some(far.recv_message(&mut buf).unwrap()).filter(|message| message.len > 0) {
                assert!(!message.has_lost_fds);
                bytes.extend(&buf[..message.len]);
                fds.extend(message.fds);
            }
            (bytes, fds)
        });
        assert_eq!(near.send_fds(&sent, &[one.as_fd(), two.as_fd()]).unwrap(), sent.len());
        near.close().unwrap();
        let (bytes, fds) = receiving.join().unwrap();
        assert!(bytes == sent && fds.len() == 2);
        for (fd, expected) in fds.into_iter().zip(b"12") {
            // SAFETY: this command takes nothing.
            assert_eq!(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFD) }, libc::FD_CLOEXEC);
            let mut byte = [0];
            io::PipeReader::from(fd).read_exact(&mut byte).unwrap();
            assert_eq!(byte, [*expected]);
        }
    });
}

#[test]
fn a_datagram_carries_descriptors_and_says_who_sent_it() {
    const MOST: usize = if cfg!(target_env = "musl") { 252 } else { 253 };
    on_all_procs(|| {
        let scratch = Scratch::new();
        let [sender, receiver] = ["from", "to"].map(|name| UnixDatagram::bind(scratch.path(name)).unwrap());
        let has_credentials = receiver.set_passcred(true).is_ok();
        assert_eq!(has_credentials, cfg!(target_os = "linux"));
        sender.send_fds_to_addr(b"abc", &[sender.as_fd(); MOST], &receiver.local_addr().unwrap()).unwrap();
        let message = receiver.recv_message(&mut [0; 2]).unwrap();
        assert_eq!(
            (message.len, message.is_truncated, message.fds.len(), message.has_lost_fds),
            (2, true, MOST, false)
        );
        assert_eq!(message.from.unwrap().as_pathname(), Some(scratch.path("from").as_ref()));
        assert_eq!(message.credentials.map(assert_is_us).is_some(), has_credentials);

        let (near, far) = UnixDatagram::pair().unwrap();
        near.send_fds(b"x", &[]).and_then(|_| near.send_fds(b"y", &[sender.as_fd()])).unwrap();
        for count in [0, 1] {
            let message = far.recv_message(&mut [0]).unwrap();
            assert!(message.fds.len() == count && message.from.is_none() && message.credentials.is_none());
        }
        far.set_deadline(Some(time::now())).unwrap();
        assert_eq!(kind(far.recv_message(&mut [0])), TimedOut);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems fail the call")]
fn descriptors_past_the_limit_are_reported_as_lost() {
    alone(|| {
        on_procs(1, || {
            let (near, far) = UnixStream::pair().unwrap();
            near.send_fds(b"x", &[near.as_fd(); 100]).unwrap();
            process::set_open_file_limits(64, 64);
            let message = far.recv_message(&mut [0]).unwrap();
            assert!(message.has_lost_fds && message.len == 1 && message.fds.len() < 64);
        })
    });
}

#[test]
fn a_batch_keeps_its_order_and_stops_at_a_datagram_that_is_refused() {
    on_all_procs(|| {
        let [sender, receiver] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let (from, to, huge) = (sender.local_addr().unwrap(), receiver.local_addr().unwrap(), vec![0; 70_000]);
        assert_eq!((sender.send_batch(&[]).unwrap(), receiver.recv_batch(&mut [[0; 1]; 0]).unwrap()), (0, vec![]));
        let waiting = receiver.clone();
        let receiving = parked(move || {
            let (mut bufs, mut all) = ([[0; 4]; 2], Vec::new());
            while all.len() < 3 {
                for (datagram, buf) in waiting.recv_batch(&mut bufs).unwrap().into_iter().zip(bufs) {
                    assert_eq!((datagram.from, datagram.to), (from, None));
                    all.push((buf[..datagram.len].to_vec(), datagram.is_truncated));
                }
            }
            all
        });
        let batch = [&b"one"[..], b"", b"three", &huge, b"never"].map(|buf| Outgoing::new(buf).to(to));
        assert_eq!(sender.send_batch(&batch).unwrap(), 3);
        assert_eq!(sender.send_batch(&batch[3..]).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
        assert_eq!(receiving.join().unwrap(), [(b"one".into(), false), (vec![], false), (b"thre".into(), true)]);

        sender.connect(to).unwrap();
        assert_eq!(sender.send_batch(&[Outgoing::new(b"x"); 1100]).unwrap(), 1100);
        let taken = receiver.recv_batch(&mut [[0; 1]; 8]).unwrap().len();
        assert!((1..=8).contains(&taken));
        receiver.close().unwrap();
        assert!(is_closed(&go(move || receiver.recv_message(&mut [0])).join().unwrap().unwrap_err()));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has details")]
fn details_go_both_ways_and_a_reply_comes_from_the_address_that_was_asked() {
    let mut cases = vec![("udp4", "127.0.0.1", "127.0.0.2")];
    if has_ipv6() {
        cases.extend([("udp", "127.0.0.1", "127.0.0.2"), ("udp", "::1", "::1")]);
    }
    on_all_procs(|| {
        for (network, own, asked) in &cases {
            let [own, asked] = [own, asked].map(|ip| ip.parse::<IpAddr>().unwrap());
            let (server, client) = (net::listen_udp(network, ":0").unwrap(), UdpSocket::bind((own, 0)).unwrap());
            server.set_recv_details(true).and(client.set_recv_details(true)).unwrap();
            client.connect((asked, server.local_addr().unwrap().port())).unwrap();
            client.send_message(Outgoing::new(b"ping").traffic_class(0b1010_0010).hop_limit(7)).unwrap();

            let question = server.recv_message(&mut [0; 8]).unwrap();
            assert_eq!((question.from, question.to), (client.local_addr().unwrap(), Some(asked)));
            assert_eq!((question.traffic_class, question.hop_limit), (Some(0b1010_0010), Some(7)));
            // A connected client drops an answer from any other address.
            server.send_message(question.reply(b"pong").interface(question.interface.unwrap()).hop_limit(9)).unwrap();
            let answer = client.recv_message(&mut [0; 8]).unwrap();
            assert_eq!((answer.len, answer.from.ip(), answer.hop_limit), (4, asked, Some(9)));

            let other_family = if own.is_ipv4() { "::1" } else { "127.0.0.1" }.parse().unwrap();
            assert_eq!(kind(server.send_message(question.reply(b"").source(other_family))), InvalidInput);
            client.set_recv_details(false).and(server.send_message(question.reply(b""))).unwrap();
            assert_eq!(client.recv_message(&mut []).unwrap().to, None);
        }
    });
}
