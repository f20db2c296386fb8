//! One body of tests, compiled against std's sockets and against ours.

macro_rules! same_tests {
    () => {
        use crate::fixtures::{Scratch, kind};
        use crate::support::{on_all_procs, ports::refusing};
        use std::io::{self, ErrorKind::*, IoSlice, IoSliceMut, Read, Write};
        use std::net::{Ipv4Addr, Shutdown, SocketAddr};
        use std::time::Duration;

        #[test]
        fn udp_keeps_datagrams_apart_and_cuts_long_ones() {
            on_all_procs(|| {
                let [one, other] = [(); 2].map(|()| UdpSocket::bind(("127.0.0.1", 0)).unwrap());
                let (from, to, mut buf) = (one.local_addr().unwrap(), other.local_addr().unwrap(), [0; 4]);
                for datagram in [&b"abcdef"[..], b"", b"gh"] {
                    assert_eq!(one.send_to(datagram, to).unwrap(), datagram.len());
                    let expected = (datagram.len().min(4), from);
                    assert_eq!(other.peek_from(&mut buf).unwrap(), expected);
                    assert_eq!(other.recv_from(&mut buf).unwrap(), expected);
                }
                assert_eq!(&buf, b"ghcd");
                other.connect(from).unwrap();
                one.connect(to.to_string()).unwrap();
                assert_eq!(one.peer_addr().unwrap(), to);
                assert_eq!(one.try_clone().unwrap().send(b"xyz").unwrap(), 3);
                assert_eq!((other.peek(&mut buf).unwrap(), other.recv(&mut buf).unwrap()), (3, 3));
            });
        }

        #[test]
        fn udp_errors() {
            on_all_procs(|| {
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                let own = socket.local_addr().unwrap();
                assert_eq!(kind(UdpSocket::bind(own)), AddrInUse);
                assert_eq!(kind(UdpSocket::bind("127.0.0.1")), InvalidInput);
                assert_eq!(kind(socket.peer_addr()), NotConnected);
                assert_eq!(socket.send(b"x").unwrap_err().raw_os_error(), Some(libc::EDESTADDRREQ));
                assert_eq!(socket.send_to(&[0; 70_000], own).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
                assert_eq!(kind(socket.send_to(b"x", &[] as &[SocketAddr])), InvalidInput);
                assert_eq!(kind(socket.set_read_timeout(Some(Duration::ZERO))), InvalidInput);

                // A socket that is connected to itself refuses everyone else.
                let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
                socket.connect(own).and_then(|()| sender.connect(own)).unwrap();
                sender.send(b"x").unwrap();
                assert_eq!(kind(sender.recv(&mut [0])), ConnectionRefused);
                socket.set_nonblocking(true).unwrap();
                assert_eq!(kind(socket.recv(&mut [0])), WouldBlock);
            });
        }

        #[test]
        fn udp_options() {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            assert!(!socket.broadcast().unwrap() && socket.multicast_loop_v4().unwrap());
            socket.set_broadcast(true).and(socket.set_multicast_loop_v4(false)).unwrap();
            assert!(socket.broadcast().unwrap() && !socket.multicast_loop_v4().unwrap());
            socket.set_ttl(7).and(socket.set_multicast_ttl_v4(3)).unwrap();
            assert_eq!((socket.ttl().unwrap(), socket.multicast_ttl_v4().unwrap()), (7, 3));
            let (group, interface) = (Ipv4Addr::new(224, 0, 0, 200), Ipv4Addr::LOCALHOST);
            socket.join_multicast_v4(&group, &interface).unwrap();
            socket.leave_multicast_v4(&group, &interface).unwrap();
            assert_eq!(kind(socket.leave_multicast_v4(&group, &interface)), AddrNotAvailable);
            assert!(socket.take_error().unwrap().is_none());
        }

        #[test]
        fn tcp_peeks_half_closes_and_is_refused() {
            on_all_procs(|| {
                let listener = TcpListener::bind("127.0.0.1:0").unwrap();
                let addr = listener.local_addr().unwrap();
                let mut client = TcpStream::connect(("localhost", addr.port())).unwrap();
                let (server, peer) = listener.accept().unwrap();
                assert_eq!(peer, client.local_addr().unwrap());
                client.write_all(b"ping").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
                assert_eq!(server.peek(&mut [0; 2]).unwrap(), 2);
                assert_eq!(io::read_to_string(&server).unwrap(), "ping");
                assert_eq!(kind(client.write(b"x")), BrokenPipe);

                let (_kept, refusing) = refusing("127.0.0.1:0");
                assert_eq!(kind(TcpStream::connect(refusing)), ConnectionRefused);
                assert_eq!(kind(TcpStream::connect_timeout(&refusing, Duration::MAX)), ConnectionRefused);
                assert_eq!(kind(TcpStream::connect("nul\0name:80")), InvalidInput);
                assert_eq!(kind(TcpListener::bind(addr)), AddrInUse);
            });
        }

        #[test]
        fn unix_streams_carry_vectors_and_half_close() {
            on_all_procs(|| {
                let scratch = Scratch::new();
                let path = scratch.path("socket");
                let listener = UnixListener::bind(&path).unwrap();
                let mut client = UnixStream::connect(&path).unwrap();
                let mut server = (&listener).into_iter().next().unwrap().unwrap();
                assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(path.as_ref()));
                assert!(server.peer_addr().unwrap().is_unnamed());
                assert_eq!(client.write_vectored(&[b"", &b"ab"[..], b"cde"].map(IoSlice::new)).unwrap(), 5);
                let (mut head, mut tail) = ([0; 3], [0; 3]);
                assert_eq!(
                    server.read_vectored(&mut [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)]).unwrap(),
                    5
                );
                assert_eq!((&head, &tail), (b"abc", b"de\0"));
                client.shutdown(Shutdown::Write).unwrap();
                assert_eq!(server.read(&mut head).unwrap(), 0);
                assert_eq!(kind(client.write(b"x")), BrokenPipe);
                drop(listener);
                assert_eq!(kind(UnixListener::bind(&path)), AddrInUse);
            });
        }

        #[test]
        fn bad_unix_paths() {
            let scratch = Scratch::new();
            for (path, expected) in
                [(scratch.path("no/such"), NotFound), ("x".repeat(200), InvalidInput), ("a\0b".into(), InvalidInput)]
            {
                assert_eq!(kind(UnixStream::connect(&path)), expected);
                assert_eq!(kind(UnixListener::bind(&path)), expected);
                assert_eq!(kind(UnixDatagram::bind(&path)), expected);
                assert_eq!(kind(UnixDatagram::unbound().unwrap().send_to(b"x", &path)), expected);
            }
            std::fs::write(scratch.path("file"), "").unwrap();
            let no_socket = if cfg!(target_os = "linux") { libc::ECONNREFUSED } else { libc::ENOTSOCK };
            let error = UnixStream::connect(scratch.path("file")).unwrap_err();
            assert!(error.to_string().ends_with(&io::Error::from_raw_os_error(no_socket).to_string()), "{error}");
        }

        #[test]
        #[cfg(target_os = "linux")]
        fn abstract_names() {
            use std::os::linux::net::SocketAddrExt;
            let scratch = Scratch::new();
            let name = scratch.path("name");
            let addr = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
            let listener = UnixListener::bind_addr(&addr).unwrap();
            assert_eq!(listener.local_addr().unwrap().as_abstract_name(), Some(name.as_bytes()));
            assert_eq!(
                UnixStream::connect_addr(&addr).unwrap().peer_addr().unwrap().as_abstract_name(),
                Some(name.as_bytes())
            );
        }

        #[test]
        fn unix_datagrams_name_their_sender() {
            on_all_procs(|| {
                let scratch = Scratch::new();
                let [from, to] = ["from", "to"].map(|name| scratch.path(name));
                let [sender, receiver] = [&from, &to].map(|path| UnixDatagram::bind(path).unwrap());
                let no_peer = if cfg!(target_os = "linux") { libc::ENOTCONN } else { libc::EDESTADDRREQ };
                assert_eq!(sender.send(b"x").unwrap_err().raw_os_error(), Some(no_peer));
                sender.send_to(b"abcdef", &to).unwrap();
                let (len, peer) = receiver.recv_from(&mut [0; 4]).unwrap();
                assert_eq!((len, peer.as_pathname()), (4, Some(from.as_ref())));
                sender.connect(&to).unwrap();
                sender.send(b"").unwrap();
                assert_eq!(receiver.recv(&mut [0; 4]).unwrap(), 0);
                sender.shutdown(Shutdown::Write).unwrap();
                assert_eq!(kind(sender.send(b"x")), BrokenPipe);
            });
        }
    };
}

mod of_std {
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    same_tests!();
}

mod of_gopark {
    use gopark::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};

    same_tests!();
}
