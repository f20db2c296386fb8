//! `kv`, with std's sockets as its clients. `.ci/clients` tries Redis's own.

use crate::launch::{Server, example};
use crate::support::{PROCS, process, wait_until, watchdog};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

struct Client(BufReader<TcpStream>);

impl Client {
    fn new(server: &Server) -> Client {
        Client(BufReader::new(TcpStream::connect(server.address).unwrap()))
    }

    fn send(&self, bytes: impl AsRef<[u8]>) {
        self.0.get_ref().write_all(bytes.as_ref()).unwrap();
    }

    /// The next `count` lines, joined by spaces.
    fn lines(&mut self, count: usize) -> String {
        (&mut self.0).lines().take(count).map(Result::unwrap).collect::<Vec<_>>().join(" ")
    }

    fn ask(&mut self, command: &str, lines: usize) -> String {
        self.send(format!("{command}\r\n"));
        self.lines(lines)
    }
}

fn array(words: &[&[u8]]) -> Vec<u8> {
    let strings = words.iter().flat_map(|word| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    format!("*{}\r\n", words.len()).bytes().chain(strings).collect()
}

#[test]
fn typed_commands_get_their_replies_in_any_letter_case() {
    let server = Server::start(&mut example("kv"));
    let script = [
        ("\n  ping  ", "+PONG"),
        ("*0\r\nEcho \"\"", "$0\r\n"),
        ("GET a", "$-1"),
        ("sEt a \"two words\"", "+OK"),
        ("get\ta", "$9\r\ntwo words"),
        ("GET A", "$-1"),
        ("INCR a", "-ERR value is not an integer or out of range"),
        ("INCR n", ":1"),
        ("SET n 9223372036854775806", "+OK"),
        ("INCR n", ":9223372036854775807"),
        ("INCR n", "-ERR increment would overflow"),
        ("EXPIRE n soon", "-ERR value is not an integer or out of range"),
        ("EXPIRE n 9223372036854775807", "-ERR invalid expire time"),
        ("EXPIRE n -1", ":1"),
        ("EXPIRE n 100", ":0"),
        ("DEL a a n missing", ":1"),
        ("GET", "-ERR wrong number of arguments for 'get' command"),
        ("*1\r\n$4\r\na\r\nb", "-ERR unknown command 'a\\r\\nb'"),
        ("QUIT\r\nPING", "+OK"),
    ];
    watchdog(|| {
        let client = Client::new(&server);
        client.send(script.map(|(command, _)| format!("{command}\r\n")).concat());
        assert_eq!(io::read_to_string(client.0).unwrap(), script.map(|(_, reply)| format!("{reply}\r\n")).concat());
    });
}

#[test]
fn a_value_may_hold_any_bytes_and_arrive_in_any_pieces() {
    let server = Server::start(&mut example("kv"));
    watchdog(|| {
        for (length, piece) in [(300, 1), (1_000_000, 70_001)] {
            let value: Vec<u8> = b"\r\n*1\r\n".iter().copied().chain(0..=255).cycle().take(length).collect();
            let (mut client, mut replies) = (Client::new(&server), Vec::new());
            client.0.get_ref().set_nodelay(true).unwrap();
            array(&[b"SET", b"\0", &value]).chunks(piece).for_each(|piece| client.send(piece));
            client.send(array(&[b"GET", b"\0"]));
            client.0.get_ref().shutdown(Shutdown::Write).unwrap();
            client.0.read_to_end(&mut replies).unwrap();
            assert!(replies == [format!("+OK\r\n${length}\r\n").as_bytes(), &value, b"\r\n"].concat());
        }
    });
}

#[test]
fn pipelined_increments_from_many_clients_each_count_once() {
    for procs in PROCS {
        let server = Server::start(example("kv").env("GOPARK_MAXPROCS", procs.to_string()));
        watchdog(|| {
            let clients = [(); 8].map(|()| Client::new(&server));
            clients.iter().for_each(|client| client.send(array(&[b"INCR", b"n"]).repeat(500)));
            let mut counts = clients.map(|mut client| {
                client.lines(500).split(' ').map(|reply| reply[1..].parse().unwrap()).collect::<Vec<u32>>()
            });
            assert!(counts.iter().all(|counts| counts.is_sorted()));
            let mut all: Vec<_> = counts.iter_mut().flat_map(std::mem::take).collect();
            all.sort();
            assert!(all.into_iter().eq(1..=4000));
        });
    }
}

#[test]
fn an_expiry_outlasts_incr_and_is_cleared_by_set() {
    let server = Server::start(&mut example("kv"));
    watchdog(|| {
        let (mut client, start) = (Client::new(&server), Instant::now());
        assert_eq!(client.ask("SET kept 1\nEXPIRE kept 1\nSET kept 2\nSET n 1\nEXPIRE n 1", 5), "+OK :1 +OK +OK :1");
        wait_until(|| client.ask("INCR n", 1) == ":1");
        assert!(start.elapsed() >= Duration::from_secs(1));
        assert_eq!(client.ask("GET kept", 2), "$1 2");
    });
}

#[test]
fn subscribers_get_a_burst_in_order_until_they_unsubscribe_or_leave() {
    for procs in PROCS {
        let server = Server::start(example("kv").env("GOPARK_MAXPROCS", procs.to_string()));
        watchdog(|| {
            let [mut publisher, mut stays, mut leaves] = [(); 3].map(|()| Client::new(&server));
            assert_eq!(stays.ask("SUBSCRIBE t t", 12), ["*3 $9 subscribe $1 t :1"; 2].join(" "));
            assert_eq!(leaves.ask("SUBSCRIBE t", 6), "*3 $9 subscribe $1 t :1");
            assert_eq!(stays.ask("GET a\nPING", 6), "-ERR 'get' is not allowed while subscribed *2 $4 pong $0 ");
            // More than an inbox holds, all at once.
            publisher.send((100..400).map(|n| format!("PUBLISH t {n}\n")).collect::<String>());
            assert_eq!(publisher.lines(300), [":2"; 300].join(" "));
            assert_eq!(publisher.ask("PUBLISH other 1", 1), ":0");
            stays.send("UNSUBSCRIBE\n");
            for subscriber in [&mut stays, &mut leaves] {
                (100..400).for_each(|n| assert_eq!(subscriber.lines(7), format!("*3 $7 message $1 t $3 {n}")));
            }
            assert_eq!(stays.lines(6), "*3 $11 unsubscribe $1 t :0");
            let descriptors = process::descriptors_of(server.child.id());
            drop(leaves);
            wait_until(|| process::descriptors_of(server.child.id()) < descriptors);
            assert_eq!(publisher.ask("PUBLISH t late", 1), ":0");
            assert_eq!(stays.ask("PING", 1), "+PONG");
        });
    }
}

#[test]
fn a_subscriber_that_stops_reading_is_evicted() {
    let server = Server::start(&mut example("kv"));
    watchdog(|| {
        let [mut publisher, mut deaf] = [(); 2].map(|()| Client::new(&server));
        deaf.ask("SUBSCRIBE t", 6);
        let publish = array(&[b"PUBLISH", b"t", &[b'x'; 100_000]]);
        let mut replies = (0..2000).map(|_| {
            publisher.send(&publish);
            publisher.lines(1)
        });
        assert_eq!(replies.find(|reply| reply != ":1").unwrap(), ":0");
        // What the kernel had taken, and then the end.
        assert!(io::copy(&mut deaf.0, &mut io::sink()).unwrap() > 0);
    });
}

#[test]
fn a_bad_frame_is_named_and_ends_only_its_own_connection() {
    let server = Server::start(&mut example("kv"));
    let cases = [
        ("*1\r\n".repeat(100_000), "expected '$', got '*'"),
        ("*1\r\n:1\r\n".into(), "expected '$', got ':'"),
        ("*-1\r\n".into(), "invalid array length"),
        ("*4000000000\r\n".into(), "at most 1024 words"),
        ("DEL".to_owned() + &" k".repeat(1024) + "\n", "at most 1024 words"),
        ("*1\r\n$-1\r\n".into(), "invalid bulk length"),
        ("*1\r\n$many\r\n".into(), "invalid bulk length"),
        ("*1\r\n$2\r\nPING\r\n".into(), "invalid bulk length"),
        ("*1\r\n$9223372036854775807\r\n".to_owned() + &"x".repeat(2 << 20), "at most 1048576 bytes"),
        (" ".repeat(1 << 20), "at most 1048576 bytes"),
        ("SET a \"b\n".into(), "unbalanced quotes"),
        ("POST / HTTP/1.1\r\n\r\nSET a b\r\n".into(), "not an HTTP server"),
    ];
    watchdog(|| {
        let mut bystander = Client::new(&server);
        assert_eq!(bystander.ask("PING", 1), "+PONG");
        let descriptors = process::descriptors_of(server.child.id());
        for (bytes, cause) in cases {
            let conn = TcpStream::connect(server.address).unwrap();
            let replies = thread::scope(|s| {
                // The server does not wait for ever for the rest, so this write may fail.
                s.spawn(|| (&conn).write_all(format!("PING\n{bytes}").as_bytes()));
                BufReader::new(&conn).lines().map_while(Result::ok).collect::<Vec<_>>()
            });
            assert!(matches!(&replies[..], [pong, error] if pong == "+PONG" && error.ends_with(cause)), "{replies:?}");
        }
        assert_eq!(bystander.ask("GET a", 1), "$-1");
        wait_until(|| process::descriptors_of(server.child.id()) == descriptors);
    });
}

#[test]
fn a_bad_address_is_named() {
    let mut kv = example("kv");
    let output = watchdog(|| kv.arg("127.0.0.1").output().unwrap());
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("\"127.0.0.1\""), "{output:?}");
}
