//! One client. A goroutine reads its commands into a channel. Another selects between those and the messages that
//! are published to it, and alone writes to the socket.

use crate::broker::{Broker, INBOX_MESSAGES, Message, Subscriber};
use crate::store::Store;
use crate::wire::{self, Command};
use gopark::net::{self, AnyConn, Shutdown};
use gopark::time::{self, Duration};
use gopark::{Chan, Sender, defer, go, select};
use redis_protocol::resp2::types::BorrowedFrame::{self, Array, BulkString, Integer, Null, SimpleString};
use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

/// How far the reader may run ahead. The replies to commands that wait here go out in one write.
const PIPELINE_COMMANDS: usize = 16;
/// How long a client may go on sending after its last reply.
const FAREWELL: Duration = Duration::from_secs(5);
const COMMANDS: [&str; 11] =
    ["ping", "echo", "get", "set", "incr", "del", "expire", "publish", "subscribe", "unsubscribe", "quit"];

pub fn attend(conn: &AnyConn, store: &Store, broker: &Broker) -> io::Result<()> {
    let commands = Chan::new(PIPELINE_COMMANDS);
    defer!(commands.close());
    let (reader, sender) = (conn.clone(), commands.sender());
    go(move || read(&reader, &sender));

    let subscriber = Arc::new(Subscriber { conn: conn.clone(), inbox: Chan::new(INBOX_MESSAGES) });
    let mut session = Session { store, broker, subscriber, topics: BTreeSet::new(), output: BufWriter::new(conn) };
    let outcome = session.run(&commands).and_then(|()| session.output.flush());
    conn.set_read_deadline(Some(time::now() + FAREWELL))?;
    outcome.and(conn.shutdown(Shutdown::Write))
}

fn read(mut conn: &AnyConn, commands: &Sender<io::Result<Command>>) -> io::Result<u64> {
    let outcome = wire::read_commands(conn, |command| commands.send(Ok(command)).map_err(|_| net::closed_error()));
    if let Err(error) = outcome {
        let _ = commands.send(Err(error));
    }
    commands.close();
    // Closing a socket with unread input resets it, which could destroy the last reply.
    io::copy(&mut conn, &mut io::sink())
}

struct Session<'a> {
    store: &'a Store,
    broker: &'a Broker,
    subscriber: Arc<Subscriber>,
    topics: BTreeSet<Vec<u8>>,
    output: BufWriter<&'a AnyConn>,
}

impl Session<'_> {
    fn run(&mut self, commands: &Chan<io::Result<Command>>) -> io::Result<()> {
        loop {
            if commands.is_empty() && self.subscriber.inbox.is_empty() {
                self.output.flush()?;
            }
            let command = select! {
                recv(commands) -> command => command,
                recv(self.subscriber.inbox) -> message => {
                    self.forward(&*message.ok_or_else(net::closed_error)?)?;
                    continue;
                }
            };
            let command = match command {
                Some(Ok(command)) => command,
                Some(Err(error)) => return self.refuse(&format!("Protocol error: {error}")),
                None => return Ok(()),
            };
            let Some((name, arguments)) = command.split_first() else { continue };
            match String::from_utf8_lossy(name).to_ascii_lowercase().as_str() {
                "quit" => return self.reply(SimpleString(b"OK")),
                // A web page can make a browser send this, with commands as its body.
                "post" | "host:" => return self.refuse("this is not an HTTP server"),
                name => self.execute(name, arguments)?,
            }
        }
    }

    fn execute(&mut self, name: &str, arguments: &[Vec<u8>]) -> io::Result<()> {
        let is_subscribed = !self.topics.is_empty();
        match (name, arguments) {
            _ if !COMMANDS.contains(&name) => {
                self.refuse(&format!("unknown command '{}'", name.escape_default().take(64).collect::<String>()))
            }
            ("subscribe", [_, ..]) => arguments.iter().try_for_each(|topic| self.subscribe(topic)),
            ("unsubscribe", []) if !is_subscribed => self.confirm("unsubscribe", Null),
            ("unsubscribe", []) => self.topics.clone().iter().try_for_each(|topic| self.unsubscribe(topic)),
            ("unsubscribe", topics) => topics.iter().try_for_each(|topic| self.unsubscribe(topic)),
            ("ping", [] | [_]) if is_subscribed => {
                self.reply(Array(&[BulkString(b"pong"), BulkString(arguments.first().map_or(&[], Vec::as_slice))]))
            }
            _ if is_subscribed && name != "ping" && name != "subscribe" => {
                self.refuse(&format!("'{name}' is not allowed while subscribed"))
            }
            ("ping", []) => self.reply(SimpleString(b"PONG")),
            ("ping" | "echo", [text]) => self.reply(BulkString(text)),
            ("get", [key]) => self.reply(self.store.get(key).as_deref().map_or(Null, BulkString)),
            ("set", [key, value]) => {
                self.store.set(key, value);
                self.reply(SimpleString(b"OK"))
            }
            ("incr", [key]) => self.count(self.store.increment(key)),
            ("del", [_, ..]) => self.reply(Integer(self.store.delete(arguments) as i64)),
            ("expire", [key, seconds]) => self.count(self.store.expire(key, seconds).map(i64::from)),
            ("publish", [topic, payload]) => {
                let receivers = self.broker.publish(Message { topic: topic.clone(), payload: payload.clone() });
                self.reply(Integer(receivers as i64))
            }
            _ => self.refuse(&format!("wrong number of arguments for '{name}' command")),
        }
    }

    fn subscribe(&mut self, topic: &[u8]) -> io::Result<()> {
        if self.topics.insert(topic.into()) {
            self.broker.subscribe(topic, &self.subscriber);
        }
        self.confirm("subscribe", BulkString(topic))
    }

    fn unsubscribe(&mut self, topic: &[u8]) -> io::Result<()> {
        self.broker.unsubscribe(topic, &self.subscriber);
        // What was published before this command comes before its reply.
        let inbox = self.subscriber.inbox.clone();
        inbox.try_iter().take(INBOX_MESSAGES).try_for_each(|message| self.forward(&message))?;
        self.topics.remove(topic);
        self.confirm("unsubscribe", BulkString(topic))
    }

    fn forward(&mut self, message: &Message) -> io::Result<()> {
        // Its publisher may have been under way while the client unsubscribed.
        if !self.topics.contains(&message.topic) {
            return Ok(());
        }
        self.reply(Array(&[BulkString(b"message"), BulkString(&message.topic), BulkString(&message.payload)]))
    }

    fn confirm(&mut self, what: &str, topic: BorrowedFrame) -> io::Result<()> {
        self.reply(Array(&[BulkString(what.as_bytes()), topic, Integer(self.topics.len() as i64)]))
    }

    fn count(&mut self, outcome: Result<i64, &str>) -> io::Result<()> {
        match outcome {
            Ok(count) => self.reply(Integer(count)),
            Err(why) => self.refuse(why),
        }
    }

    fn refuse(&mut self, why: &str) -> io::Result<()> {
        self.reply(BorrowedFrame::Error(&format!("ERR {why}")))
    }

    fn reply(&mut self, frame: BorrowedFrame) -> io::Result<()> {
        wire::write_frame(&mut self.output, &frame)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.subscriber.inbox.close();
        self.topics.iter().for_each(|topic| self.broker.unsubscribe(topic, &self.subscriber));
    }
}
