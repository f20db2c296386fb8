//! A server whose connections want more stacks than there is address space for.

use crate::fixtures::{get, hello, server};
use crate::support::child::endings;
use crate::support::{self, process, wait_until};
use gopark::http::RequestExt;
use gopark::net::TcpListener;
use gopark::{Chan, Runtime};
use std::io::{Read, Write};
use std::net::TcpStream;

#[test]
fn a_server_that_runs_out_of_stacks_serves_again_once_its_clients_leave() {
    let overload = || {
        let runtime = support::build(Runtime::builder().stack_size(4 << 20));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let is_served = || {
            let (mut client, mut status) = (TcpStream::connect(address).unwrap(), [0; 12]);
            client.write_all(get("/").as_bytes()).and_then(|()| client.read_exact(&mut status)).is_ok()
                && status.ends_with(b"200")
        };
        runtime.go(move || server(hello).serve(listener));
        assert!(is_served());
        process::allow_address_space(Some(600 << 20));

        let mut clients: Vec<_> = (0..300).map(|_| TcpStream::connect(address).unwrap()).collect();
        support::settle(&runtime.handle());
        // The server may have closed some, to make room.
        clients.iter_mut().for_each(|client| drop(client.write_all(get("/").as_bytes())));
        support::settle(&runtime.handle());
        assert!(runtime.stats().stacks < 200);
        drop(clients);
        wait_until(is_served);
    };
    endings(&[], overload).iter().for_each(|ending| ending.expect(0, &["waiting for stacks"]));
}

#[test]
fn handlers_that_hold_every_stack_see_their_clients_leave() {
    let overload = || {
        let runtime = support::build(Runtime::builder().stack_size(4 << 20));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (entered, gate) = (Chan::new(300), Chan::<()>::new(0));
        let (enter, opened) = (entered.clone(), gate.clone());
        let long_poll = server(move |_, request| {
            if request.uri() == "/wait" {
                enter.send(()).unwrap();
                opened.recv();
                request.context().done().recv();
            }
            Ok(())
        });
        runtime.go(move || long_poll.serve(listener));
        let ask = |path| {
            let mut client = TcpStream::connect(address).unwrap();
            drop(client.write_all(get(path).as_bytes()));
            client
        };
        let is_served = || {
            let mut status = [0; 12];
            ask("/").read_exact(&mut status).is_ok() && status.ends_with(b"200")
        };
        assert!(is_served());
        process::allow_address_space(Some(600 << 20));
        let mut clients = Vec::new();
        let is_short = || gopark_runtime::background::is_short_of_stacks(&runtime.handle(), 4 << 20);
        // A brief shortage gives a request a 503.
        let is_refused = |client: &TcpStream| {
            client.set_nonblocking(true).and_then(|()| client.peek(&mut [0])).is_ok_and(|count| count > 0)
        };
        while clients.len() < 300 && !is_short() {
            let (before, client) = (entered.len(), ask("/wait"));
            wait_until(|| entered.len() > before || is_short() || is_refused(&client));
            clients.push(client);
        }
        gate.close();
        drop(clients);
        wait_until(is_served);
    };
    endings(&[], overload).iter().for_each(|ending| ending.expect(0, &["waiting for stacks"]));
}
