//! What is sent, and what must come back.

use std::io::{Read, Write};
use std::net::SocketAddr;

use crate::{MESSAGE, connect};

const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
const STATUS: &[u8] = b"HTTP/1.1 200";
const BODY: &[u8] = b"Hello, World!";

#[derive(Clone, Copy)]
pub enum Protocol {
    Echo,
    /// A server's replies differ only in their dates, and so have one size.
    Http {
        reply_size: usize,
    },
}

/// The byte that fills a request. The prime makes it differ from one request of a connection to the next.
fn fill(request: usize) -> u8 {
    (request % 251) as u8
}

impl Protocol {
    pub fn http(addr: SocketAddr) -> Protocol {
        let (mut stream, mut reply) = (connect(addr), Vec::new());
        stream.write_all(GET).unwrap();
        while !reply.ends_with(BODY) {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            reply.extend(byte);
        }
        Protocol::Http { reply_size: reply.len() }
    }

    pub fn send(self, mut stream: impl Write, request: usize) {
        let echo = [fill(request); MESSAGE];
        stream.write_all(if let Protocol::Echo = self { &echo } else { GET }).unwrap();
    }

    pub fn reply_size(self) -> usize {
        if let Protocol::Http { reply_size } = self { reply_size } else { MESSAGE }
    }

    /// Panics unless `byte` belongs `at` that place in the reply to `request`.
    pub fn check(self, request: usize, at: usize, byte: u8) {
        let expected = match self {
            Protocol::Echo => Some(fill(request)),
            Protocol::Http { reply_size } => {
                STATUS.get(at).or_else(|| BODY.get(at.checked_sub(reply_size - BODY.len())?)).copied()
            }
        };
        assert!(expected.is_none_or(|expected| expected == byte), "wrong reply");
    }
}
