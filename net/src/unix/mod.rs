//! Unix sockets.

mod datagram;
mod listener;
mod stream;

pub use datagram::UnixDatagram;
pub use listener::{UnixIncoming, UnixListener};
pub use stream::UnixStream;

use gopark_runtime::time;
use std::io;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Repeats `attempt` until it gives something, with growing pauses. Parks.
///
/// The poller reports room in another socket's queue only to a socket that is connected to it. So a
/// connect to a full backlog, and a `send_to` to a full receiver, have no edge to wait for.
fn until_there_is_room<T>(mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt()? {
            Some(done) => return Ok(done),
            None => time::sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn none_if_full<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == io::ErrorKind::WouldBlock { Ok(None) } else { Err(error) })
}
