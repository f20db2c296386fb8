//! `copy`.

use crate::fixtures::{Scratch, kind, parked, pattern, tcp_pair};
use crate::support::{alone, on_all_procs, on_procs, process};
use gopark::net::{self, AnyConn, Conn, Polled, Shutdown, UnixStream, is_closed};
use gopark::{JoinHandle, go, time};
use socket2::SockRef;
use std::io::{self, ErrorKind::*, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

const LEN: usize = 1_000_000;

fn streams() -> [(AnyConn, AnyConn); 3] {
    let ((a, b), (c, d), (e, f)) = (tcp_pair(), UnixStream::pair().unwrap(), net::pipe());
    [(AnyConn::new(a), AnyConn::new(b)), (AnyConn::new(c), AnyConn::new(d)), (AnyConn::new(e), AnyConn::new(f))]
}

fn collect(mut from: impl Read + Send + 'static) -> JoinHandle<Vec<u8>> {
    let mut received = Vec::new();
    go(move || from.read_to_end(&mut received).map(|_| received).unwrap())
}

#[test]
fn every_kind_of_stream_copies_to_every_other_and_stops_at_the_limit() {
    let sent = pattern(LEN);
    on_all_procs(|| {
        for sink in 0..3 {
            for (mut client, inbound) in streams() {
                let (outbound, server) = streams().into_iter().nth(sink).unwrap();
                let (received, request) = (collect(server), sent.clone());
                go(move || client.write_all(&request).and_then(|()| client.shutdown(Shutdown::Write)).unwrap());
                assert_eq!(net::copy_at_most(&inbound, &outbound, 300_001).unwrap(), 300_001);
                assert_eq!(net::copy(&inbound, &outbound).unwrap(), LEN as u64 - 300_001);
                drop(outbound);
                assert!(received.join().unwrap() == sent);
            }
        }
    });
}

#[test]
fn both_kinds_of_file_are_sent_from_their_position() {
    let (scratch, contents) = (Scratch::new(), pattern(LEN));
    let path = scratch.path("file");
    std::fs::write(&path, &contents).unwrap();
    on_all_procs(|| {
        for (outbound, server) in streams() {
            let received = collect(server);
            let (ours, mut theirs) = (gopark::fs::File::open(&path).unwrap(), std::fs::File::open(&path).unwrap());
            assert_eq!(net::copy_at_most(&ours, &outbound, 1000).unwrap(), 1000);
            theirs.seek(SeekFrom::Start(1000)).unwrap();
            assert_eq!(net::copy(&theirs, &outbound).unwrap(), LEN as u64 - 1000);
            assert_eq!(theirs.stream_position().unwrap(), LEN as u64);
            ours.close().unwrap();
            assert!(is_closed(&net::copy(&ours, &outbound).unwrap_err()));
            drop(outbound);
            assert!(received.join().unwrap() == contents);
        }
    });
}

/// A file whose bytes only the kernel can get at.
struct Unreadable(gopark::fs::File);

impl AsFd for Unreadable {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for &Unreadable {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.read_at(buf, 0)
    }
}

impl FileExt for Unreadable {
    fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
        Err(PermissionDenied.into())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(PermissionDenied.into())
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux uses sendfile")]
fn a_regular_file_reaches_a_socket_without_being_read() {
    let (scratch, contents) = (Scratch::new(), pattern(LEN));
    std::fs::write(scratch.path("file"), &contents).unwrap();
    let open = || Unreadable(gopark::fs::File::open(scratch.path("file")).unwrap());
    on_all_procs(|| {
        let [tcp, unix, in_memory] = streams();
        for (outbound, server) in [tcp, unix] {
            let received = collect(server);
            assert_eq!(net::send_file(&open(), &outbound, u64::MAX).unwrap(), LEN as u64);
            drop(outbound);
            assert!(received.join().unwrap() == contents);
        }
        assert_eq!(kind(net::send_file(&open(), &in_memory.0, u64::MAX)), PermissionDenied);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux uses sendfile")]
fn a_file_that_sendfile_cannot_read_is_still_copied() {
    on_procs(1, || {
        let (outbound, server) = tcp_pair();
        let (reader, mut writer) = gopark::fs::pipe().unwrap();
        go(move || writer.write_all(b"piped ").unwrap());
        net::send_file(&reader, &outbound, u64::MAX).unwrap();
        net::send_file(&std::fs::File::open("/proc/self/cmdline").unwrap(), &outbound, u64::MAX).unwrap();
        drop(outbound);
        assert_eq!(
            collect(server).join().unwrap(),
            [b"piped ".into(), std::fs::read("/proc/self/cmdline").unwrap()].concat()
        );
    });
}

#[test]
fn bytes_after_an_urgent_mark_are_copied() {
    on_all_procs(|| {
        let ((mut client, inbound), (outbound, server)) = (tcp_pair(), tcp_pair());
        client.write_all(b"before ").unwrap();
        SockRef::from(&client).send_out_of_band(b"!").unwrap();
        client.write_all(b"after").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        net::copy(&inbound, &outbound).unwrap();
        drop(outbound);
        assert_eq!(io::read_to_string(server).unwrap(), "before after");
    });
}

#[test]
fn a_deadline_or_a_close_ends_a_copy() {
    on_all_procs(|| {
        let ((_client, inbound), (outbound, _server)) = (tcp_pair(), tcp_pair());
        let start = |from: net::TcpStream, to: net::TcpStream| parked(move || net::copy(&from, &to));
        let copy = start(inbound.clone(), outbound.clone());
        inbound.set_read_deadline(Some(time::now())).unwrap();
        assert_eq!(kind(copy.join().unwrap()), TimedOut);
        inbound.set_read_deadline(None).unwrap();
        let copy = start(inbound.clone(), outbound);
        inbound.close().unwrap();
        assert!(is_closed(&copy.join().unwrap().unwrap_err()));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has splice")]
fn sockets_are_spliced_and_idle_copies_share_one_pipe() {
    alone(|| {
        on_procs(1, || {
            let chains: Vec<_> = (0..20).map(|_| (tcp_pair(), tcp_pair())).collect();
            let before = process::descriptors();
            for ((client, inbound), (outbound, server)) in &chains {
                let (from, to) = (inbound.clone(), outbound.clone());
                parked(move || net::copy(&from, &to));
                assert_eq!((Conn::write(client, b"x").unwrap(), Conn::read(server, &mut [0]).unwrap()), (1, 1));
            }
            // A second pipe is made only if a copy loses its P while it holds the first.
            let made = process::descriptors() - before;
            assert!((2..20).contains(&made), "{made} descriptors");
        })
    });
}

#[test]
fn no_write_to_a_closed_peer_raises_sigpipe() {
    alone(|| {
        // SAFETY: this process runs nothing else.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (mut broken, _) = UnixStream::pair().unwrap();
        let (mut client, inbound) = tcp_pair();
        client.write_all(b"x").unwrap();
        assert_eq!(kind(broken.write_all(b"x")), BrokenPipe);
        assert_eq!(kind(net::copy(&inbound, &broken)), BrokenPipe);
        assert_eq!(
            kind(net::copy(&std::fs::File::open(std::env::current_exe().unwrap()).unwrap(), &broken)),
            BrokenPipe
        );
        assert_eq!(kind(Polled::new(broken.as_fd()).unwrap().write_all(b"x")), BrokenPipe);
    });
}

#[test]
fn the_peer_gets_what_the_file_held_when_it_was_copied() {
    use std::os::unix::fs::FileExt;
    on_all_procs(|| {
        let path = std::env::temp_dir().join(format!("gopark-overwritten-{}", std::process::id()));
        let file = std::fs::File::options().read(true).write(true).create_new(true).open(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        file.write_all_at(b"before", 0).unwrap();
        let (near, far) = UnixStream::pair().unwrap();
        assert_eq!(net::copy(&file, &near).unwrap(), 6);
        file.write_all_at(b"after!", 0).unwrap();
        near.close().unwrap();
        assert_eq!(io::read_to_string(far).unwrap(), "before");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_shares_no_pipe_or_poller_with_its_parent() {
    fn relay(byte: u8, rounds: usize) {
        let ((mut client, inbound), (outbound, mut server)) =
            (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let relay = std::thread::spawn(move || net::copy(&inbound, &outbound).unwrap());
        for _ in 0..rounds {
            let mut received = [0; 1000];
            client.write_all(&[byte; 1000]).and_then(|()| server.read_exact(&mut received)).unwrap();
            assert_eq!(received, [byte; 1000]);
        }
        drop(client);
        relay.join().unwrap();
    }
    crate::support::alone(|| {
        relay(0, 10);
        let mut status = 0;
        // SAFETY: the threads that are left are asleep, and hold no lock.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(100);
                    libc::_exit(std::panic::catch_unwind(|| relay(1, 2000)).is_err().into())
                }
                child => (relay(2, 2000), libc::waitpid(child, &mut status, 0)),
            };
        }
        assert_eq!(status, 0);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has splice")]
fn stalled_copies_hold_a_bounded_number_of_pipes_and_lose_nothing() {
    const COPIES: usize = 80;
    alone(|| {
        on_all_procs(|| {
            let pair = || UnixStream::pair().unwrap();
            let chains: Vec<_> = (0..COPIES).map(|_| (pair(), pair())).collect();
            let (before, sent) = (process::descriptors(), pattern(60_000));
            for ((client, inbound), (outbound, _)) in &chains {
                SockRef::from(outbound).set_send_buffer_size(1).unwrap();
                while SockRef::from(outbound).send(&[255; 1000]).is_ok() {}
                (&*client).write_all(&sent).and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
                let (from, to) = (inbound.clone(), outbound.clone());
                parked(move || net::copy(&from, &to).and_then(|_| to.shutdown(Shutdown::Write)).unwrap());
            }
            let pipes = (process::descriptors() - before) / 2;
            assert!((16..=32).contains(&pipes), "{pipes} pipes");
            for (_, (_, server)) in chains.into_iter().rev() {
                assert!(collect(server).join().unwrap().rsplit(|&byte| byte == 255).next() == Some(&sent[..]));
            }
        })
    });
}
