//! Unix sockets.

mod datagram;
mod listener;
mod message;
mod room;
mod stream;

pub use datagram::UnixDatagram;
pub use listener::{UnixIncoming, UnixListener};
pub use message::{UCred, UnixMessage};
pub use stream::UnixStream;
