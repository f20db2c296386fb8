//! A restart: listeners pass to a new process while clients keep coming.

use crate::fixtures::Scratch;
use crate::support::{child, in_child, with_each_runtime};
use gopark::net::{self, AnyListener, TcpListener, UnixListener, UnixStream};
use gopark::{go, scope};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

/// Tells each client who served it, until the listener is closed.
fn serve(listener: &AnyListener, name: &str) {
    for conn in listener.incoming() {
        match conn {
            Ok(mut conn) => conn.write_all(name.as_bytes()).unwrap(),
            Err(error) => return assert!(net::is_closed(&error), "{error}"),
        }
    }
}

/// Takes the listeners from its standard input, and serves until that ends.
fn new_process() {
    let mut old = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    let [tcp, unix]: [OwnedFd; 2] = old.recv_message(&mut [0]).unwrap().fds.try_into().unwrap();
    for listener in [AnyListener::new(TcpListener::from(tcp)), AnyListener::new(UnixListener::from(unix))] {
        go(move || serve(&listener, "new"));
    }
    old.read_to_end(&mut Vec::new()).unwrap();
}

fn old_process(new: UnixStream) {
    let scratch = Scratch::new();
    let (tcp, unix) =
        (net::listen("tcp", "127.0.0.1:0").unwrap(), net::listen("unix", &scratch.path("socket")).unwrap());
    let addresses =
        [("tcp", &tcp), ("unix", &unix)].map(|(network, to)| (network, to.local_addr().unwrap().to_string()));
    let ask = |(network, address): &(&str, String)| io::read_to_string(net::dial(network, address).unwrap()).unwrap();
    scope(|s| {
        s.go(|| serve(&tcp, "old"));
        s.go(|| serve(&unix, "old"));
        for address in &addresses {
            assert_eq!(ask(address), "old");
            s.go(|| while ask(address) == "old" {});
        }
        let fds =
            [tcp.downcast_ref::<TcpListener>().unwrap().as_fd(), unix.downcast_ref::<UnixListener>().unwrap().as_fd()];
        new.send_fds(b"!", &fds).unwrap();
        // The new process may not even have started. Until it accepts, clients wait in the backlog.
        unix.keep_file();
        tcp.close().and(unix.close()).unwrap();
    });
    drop((tcp, unix));
    assert_eq!(addresses.each_ref().map(ask), ["new"; 2]);
}

#[test]
fn listeners_pass_to_a_new_process_and_no_client_is_refused() {
    with_each_runtime(|runtime| {
        let mut old = None;
        let output = in_child(
            |command| {
                let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
                old = Some(runtime.go(move || old_process(ours.into())));
                command.stdin(OwnedFd::from(theirs))
            },
            || child::runtime().run(new_process),
        );
        old.unwrap().join().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
}
