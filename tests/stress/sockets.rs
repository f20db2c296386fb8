//! Scenes for sockets: each byte arrives once and in order, and closes and deadlines end blocked calls.
//!
//! Every TCP connection ends in a reset, which leaves no port in TIME_WAIT however long the run is.

use crate::round::{Dice, join_all};
use gopark::context::Context;
use gopark::net::{self, Conn, TcpListener, TcpStream, UnixStream};
use gopark::time;
use socket2::SockRef;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

/// The length and checksum of a stream, however it was cut up.
#[derive(Default)]
struct Tally {
    len: usize,
    checksum: DefaultHasher,
}

impl Tally {
    fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.checksum.write(bytes);
    }

    fn total(&self) -> (usize, u64) {
        (self.len, self.checksum.finish())
    }
}

fn tcp_pair(dice: &mut Dice) -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let accepting = dice.start(move |_| listener.accept().unwrap());
    dice.dawdle();
    let client = TcpStream::connect(address).unwrap();
    let (server, peer) = accepting.join();
    assert_eq!(peer, client.local_addr().unwrap());
    (client, server)
}

/// Left until last, because a socket whose descriptor has been seen reads by a slower path.
fn reset(socket: TcpStream) {
    SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
    socket.close().unwrap();
}

pub fn tcp_echo(dice: &mut Dice) {
    let (client, server) = tcp_pair(dice);
    echo(dice, &client, &server);
    reset(server);
    assert!(!matches!(Conn::read(&client, &mut [0]), Ok(1)), "a byte too many");
}

pub fn unix_echo(dice: &mut Dice) {
    let (client, server) = UnixStream::pair().unwrap();
    // Small enough that writers have to wait.
    [&client, &server].into_iter().for_each(|socket| SockRef::from(socket).set_send_buffer_size(4096).unwrap());
    echo(dice, &client, &server);
    drop(server);
    assert_eq!(Conn::read(&client, &mut [0]).unwrap(), 0, "a byte too many");
}

fn echo<S: Conn + Clone>(dice: &mut Dice, client: &S, server: &S) {
    let longest = 1 << dice.rng.u32(4..=17);
    let (len, writer, server) = (dice.rng.usize(1..longest), client.clone(), server.clone());
    let writing = dice.start(move |dice| {
        let mut sent = Tally::default();
        while sent.len < len {
            let mut chunk = vec![0; dice.rng.usize(1..=len / 4 + 1).min(len - sent.len)];
            dice.rng.fill(&mut chunk);
            write_all(dice, &writer, &chunk);
            sent.add(&chunk);
        }
        writer.shutdown(Shutdown::Write).unwrap();
        sent.total()
    });
    let echoing = dice.start(move |dice| {
        let (mut echoed, mut buffer) = (Tally::default(), vec![0; len / 4 + 1]);
        while let chunk @ [_, ..] = read_some(dice, &server, &mut buffer) {
            write_all(dice, &server, chunk);
            echoed.add(chunk);
        }
        echoed.total()
    });
    let client = client.clone();
    let reading = dice.start(move |dice| {
        let (mut received, mut buffer) = (Tally::default(), vec![0; len / 2 + 1]);
        while received.len < len {
            let chunk = read_some(dice, &client, &mut buffer);
            assert!(!chunk.is_empty(), "the stream ended after {} of {len} bytes", received.len);
            received.add(chunk);
        }
        received.total()
    });
    let sent = writing.join();
    assert_eq!(echoing.join(), sent, "length and checksum, on the way out");
    assert_eq!(reading.join(), sent, "length and checksum, on the way back");
}

/// Repeats `call` until it beats its deadline. Most calls have none, so that a lost wake-up hangs.
fn under_deadlines(
    dice: &mut Dice,
    set_deadline: impl Fn(Option<std::time::Instant>) -> io::Result<()>,
    mut call: impl FnMut() -> io::Result<usize>,
) -> usize {
    loop {
        dice.dawdle();
        let deadline = dice.one_in(4).then(|| time::now() + dice.moment());
        set_deadline(deadline).unwrap();
        let result = call();
        set_deadline(None).unwrap();
        match result {
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                assert!(deadline.is_some_and(|deadline| deadline <= time::now()), "timed out early");
            }
            result => return result.unwrap(),
        }
    }
}

fn read_some<'a>(dice: &mut Dice, socket: &impl Conn, buffer: &'a mut [u8]) -> &'a [u8] {
    let room = dice.rng.usize(1..=buffer.len());
    let count = under_deadlines(dice, |at| socket.set_read_deadline(at), || socket.read(&mut buffer[..room]));
    &buffer[..count]
}

fn write_all(dice: &mut Dice, socket: &impl Conn, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        bytes = &bytes[under_deadlines(dice, |at| socket.set_write_deadline(at), || socket.write(bytes))..];
    }
}

/// Other scenes are opening descriptors meanwhile, so a call that outlived the close would hit theirs.
pub fn close_under_calls(dice: &mut Dice) {
    let (socket, _peer) = UnixStream::pair().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (actors, theirs) = (dice.rng.usize(1..8), (socket.clone(), listener.clone()));
    let blocked = dice.start_many(actors, move |dice, _| {
        let (mut socket, listener) = (&theirs.0, &theirs.1);
        dice.dawdle();
        let error = match dice.rng.u8(..3) {
            0 => Read::read(&mut socket, &mut [0]).unwrap_err(),
            1 => io::copy(&mut io::repeat(0), &mut socket).unwrap_err(),
            _ => listener.accept().unwrap_err(),
        };
        assert!(net::is_closed(&error), "{error}");
    });
    let (context, _cancel) = Context::background().with_timeout(dice.moment());
    let _closer = context.close_on_done(&socket);
    time::sleep(dice.moment());
    listener.close().unwrap();
    join_all(blocked);
}

/// A deadline binds calls that are already blocked, and lifting it makes the socket as good as new.
pub fn moved_deadline(dice: &mut Dice) {
    let (client, server) = tcp_pair(dice);
    let (actors, reader) = (dice.rng.usize(1..4), client.clone());
    let blocked = dice.start_many(actors, move |_, _| {
        assert_eq!(Read::read(&mut &reader, &mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        time::now()
    });
    client.set_read_deadline(Some(time::now() + Duration::from_secs(86_400))).unwrap();
    time::sleep(dice.moment());
    let deadline = time::now() + dice.moment();
    client.set_read_deadline(Some(deadline)).unwrap();
    assert!(join_all(blocked).into_iter().all(|ended| ended >= deadline), "timed out early");

    client.set_read_deadline(None).unwrap();
    Write::write_all(&mut &server, b"!").unwrap();
    assert_eq!(read_some(dice, &client, &mut [0; 8]), b"!");
    reset(server);
}
