//! Commands from bytes, and replies to bytes. The `redis-protocol` crate reads and writes the frames.

use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::encode::encode_borrowed;
use redis_protocol::resp2::types::{BorrowedFrame, RangeFrame};
use std::io::{self, Read, Write};

const MAX_COMMAND_BYTES: usize = 1 << 20;
const MAX_WORDS: usize = 1024;
const READ_BYTES: usize = 16 << 10;

/// A name and its arguments.
pub type Command = Vec<Vec<u8>>;

/// Calls `found` with each command until the input ends. A broken rule is an `InvalidData` error.
pub fn read_commands(mut input: impl Read, mut found: impl FnMut(Command) -> io::Result<()>) -> io::Result<()> {
    let (mut pending, mut chunk) = (Vec::new(), vec![0; READ_BYTES]);
    loop {
        let room = READ_BYTES.min(MAX_COMMAND_BYTES - pending.len());
        if room == 0 {
            return Err(invalid(format!("a command may have at most {MAX_COMMAND_BYTES} bytes")));
        }
        match input.read(&mut chunk[..room])? {
            0 => return Ok(()),
            count => pending.extend_from_slice(&chunk[..count]),
        }
        let mut rest = pending.as_slice();
        while let Some((words, after)) = parse(rest)? {
            found(words.into_iter().map(Vec::from).collect())?;
            rest = after;
        }
        pending.drain(..pending.len() - rest.len());
    }
}

/// A command's words and the bytes after it, or `None` if it has not all arrived.
type Parsed<'a> = Option<(Vec<&'a [u8]>, &'a [u8])>;

fn parse(bytes: &[u8]) -> io::Result<Parsed<'_>> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let (line, rest) = (bytes[..end].trim_ascii_end(), &bytes[end + 1..]);
    match line.strip_prefix(b"*") {
        Some(count) => parse_array(count, rest),
        None => Ok(Some((split_inline(line)?, rest))),
    }
}

/// The crate recurses into nested arrays with no limit, and a goroutine's stack does not grow. A command is a flat
/// array of strings, so the crate is given one string at a time.
fn parse_array<'a>(count: &[u8], mut rest: &'a [u8]) -> io::Result<Parsed<'a>> {
    let count = str::from_utf8(count).ok().and_then(|count| count.parse().ok());
    let count: usize = count.ok_or_else(|| invalid("invalid array length"))?;
    check_count(count)?;
    let mut words = Vec::with_capacity(count);
    for _ in 0..count {
        if let Some(kind) = rest.first().filter(|&&kind| kind != b'$') {
            return Err(invalid(format!("expected '$', got '{}'", kind.escape_ascii())));
        }
        match decode_range(rest) {
            Ok(None) => return Ok(None),
            Ok(Some((RangeFrame::BulkString((start, end)), length))) if rest[end..length] == *b"\r\n" => {
                words.push(&rest[start..end]);
                rest = &rest[length..];
            }
            _ => return Err(invalid("invalid bulk length")),
        }
    }
    Ok(Some((words, rest)))
}

/// Splits a line that a person typed. Double quotes hold a word together, and there are no escapes.
fn split_inline(line: &[u8]) -> io::Result<Vec<&[u8]>> {
    let (mut words, mut pieces) = (Vec::new(), line.split(|&byte| byte == b'"').peekable());
    while let Some(unquoted) = pieces.next() {
        words.extend(unquoted.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
        if let Some(quoted) = pieces.next() {
            pieces.peek().ok_or_else(|| invalid("unbalanced quotes"))?;
            words.push(quoted);
        }
    }
    check_count(words.len())?;
    Ok(words)
}

fn check_count(words: usize) -> io::Result<()> {
    if words <= MAX_WORDS { Ok(()) } else { Err(invalid(format!("a command may have at most {MAX_WORDS} words"))) }
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

pub fn write_frame(output: &mut impl Write, frame: &BorrowedFrame) -> io::Result<()> {
    let mut bytes = vec![0; frame.encode_len(false)];
    let length = encode_borrowed(&mut bytes, frame, false).map_err(io::Error::other)?;
    output.write_all(&bytes[..length])
}
