//! `chat`, with std's sockets as its guests.

use crate::launch::{Server, example};
use crate::support::{PROCS, process, wait_until, watchdog};
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

struct Guest(BufReader<TcpStream>);

impl Guest {
    fn join(server: &Server, id: usize) -> Guest {
        let mut guest = Guest(BufReader::new(TcpStream::connect(server.address).unwrap()));
        assert_eq!(guest.hear(), format!("* guest {id} joined"));
        guest
    }

    fn say(&self, bytes: impl AsRef<[u8]>) {
        self.0.get_ref().write_all(bytes.as_ref()).unwrap();
    }

    fn hear(&mut self) -> String {
        (&mut self.0).lines().next().expect("the room is still open").unwrap()
    }

    fn hear_the_rest(self) -> Vec<String> {
        self.0.lines().map(Result::unwrap).collect()
    }
}

#[test]
fn every_guest_hears_every_line_in_one_order() {
    for procs in PROCS {
        let server = Server::start(example("chat").env("GOPARK_MAXPROCS", procs.to_string()));
        watchdog(|| {
            let mut guests = [1, 2, 3].map(|id| Guest::join(&server, id));
            // More than an outbox holds, all at once.
            guests.iter().for_each(|guest| guest.say((0..200).map(|n| format!("{n}\n")).collect::<String>()));
            let heard = guests.each_mut().map(|guest| {
                std::iter::repeat_with(|| guest.hear())
                    .filter(|line| !line.ends_with("joined"))
                    .take(600)
                    .collect::<Vec<_>>()
            });
            assert!(heard[0] == heard[1] && heard[1] == heard[2]);
            for prefix in ["guest 1: ", "guest 2: ", "guest 3: "] {
                let said = heard[0].iter().filter_map(|line| line.strip_prefix(prefix));
                assert!(said.map(|n| n.parse::<usize>().unwrap()).eq(0..200));
            }
        });
    }
}

#[test]
fn odd_lines_are_tidied_and_a_guest_that_leaves_is_announced_and_freed() {
    let server = Server::start(&mut example("chat"));
    watchdog(|| {
        let mut host = Guest::join(&server, 1);
        let descriptors = process::descriptors_of(server.child.id());
        let visitor = Guest::join(&server, 2);
        visitor.say([b"a\x1b\xff\r\n".as_slice(), &[b'x'; 4100]].concat());
        visitor.0.get_ref().shutdown(Shutdown::Write).unwrap();
        let long = format!("guest 2: {}", "x".repeat(4096));
        let expected = ["guest 2: a\u{fffd}", &long, "guest 2: xxxx", "* guest 2 left"];
        assert_eq!(visitor.hear_the_rest(), expected);
        assert_eq!(host.hear(), "* guest 2 joined");
        assert_eq!([(); 4].map(|()| host.hear()), expected);
        wait_until(|| process::descriptors_of(server.child.id()) == descriptors);
    });
}

#[test]
fn a_guest_is_shown_out_when_it_has_been_silent_for_the_idle_time() {
    let server = Server::start(example("chat").env("IDLE_SECONDS", "1"));
    watchdog(|| {
        let guest = Guest::join(&server, 1);
        // A time-out that counted from the join would now come too soon.
        std::thread::sleep(Duration::from_millis(20));
        let spoke = Instant::now();
        guest.say("hello\n");
        assert_eq!(guest.hear_the_rest(), ["guest 1: hello", "* guest 1 was idle too long"]);
        assert!(spoke.elapsed() >= Duration::from_secs(1));
    });
}

#[test]
fn a_guest_that_stops_reading_is_evicted_and_the_room_goes_on() {
    let server = Server::start(&mut example("chat"));
    watchdog(|| {
        let mut talker = Guest::join(&server, 1);
        let descriptors = process::descriptors_of(server.child.id());
        let _deaf = Guest::join(&server, 2);
        assert_eq!(talker.hear(), "* guest 2 joined");
        let line = "x".repeat(4000) + "\n";
        let mut heard = (0..20_000).map(|_| {
            talker.say(&line);
            talker.hear()
        });
        assert_eq!(heard.find(|line| line.starts_with('*')).unwrap(), "* guest 2 was too slow");
        assert!(talker.hear().starts_with("guest 1: xxx"));
        wait_until(|| process::descriptors_of(server.child.id()) == descriptors);
    });
}

#[test]
fn a_bad_argument_is_named() {
    for (address, idle, cause) in [("127.0.0.1", "5", "\"127.0.0.1\""), ("127.0.0.1:0", "soon", "\"soon\"")] {
        let mut chat = example("chat");
        let output = watchdog(|| chat.arg(address).env("IDLE_SECONDS", idle).output().unwrap());
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
