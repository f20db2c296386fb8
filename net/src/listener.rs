//! The `Listener` trait, and its type-erased handle.

use crate::forward::Erased;
use crate::{Addr, AnyConn};
use gopark_runtime::{blocking, fd::may_block};
use std::any::Any;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Instant;
use std::{fmt, iter};

/// A source of connections of any kind. Several goroutines may call it at once.
pub trait Listener: Any + Send + Sync {
    /// Parks until there is a connection, and returns it with its peer's address.
    fn accept(&self) -> io::Result<(AnyConn, Addr)>;

    /// Ends every parked `accept`, and every later one, with the error of
    /// [`closed_error`](crate::closed_error). Connections that were accepted stay open. Parks.
    fn close(&self) -> io::Result<()>;

    /// The address that it listens on.
    fn local_addr(&self) -> io::Result<Addr>;

    /// Sets the moment after which `accept` gives `TimedOut`. By default it gives `Unsupported`.
    fn set_deadline(&self, _at: Option<Instant>) -> io::Result<()> {
        Err(io::Error::new(ErrorKind::Unsupported, "this listener has no deadline"))
    }
}

/// A handle to any [`Listener`]. Clones share the listener, and dropping the last one drops it.
///
/// ```
/// use gopark::net::{AnyListener, TcpListener};
///
/// let listener = AnyListener::new(TcpListener::bind("127.0.0.1:0")?);
/// let tcp = listener.downcast_ref::<TcpListener>().unwrap();
/// assert_eq!(listener.local_addr()?.as_socket(), Some(tcp.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct AnyListener(Erased<dyn Listener>, Option<Arc<SocketFile>>);

listener_trait!(AnyListener);

impl AnyListener {
    /// Erases the type of `listener`. An `AnyListener` is not wrapped a second time.
    pub fn new(listener: impl Listener) -> AnyListener {
        (&listener as &dyn Any)
            .downcast_ref()
            .cloned()
            .unwrap_or_else(|| AnyListener(Erased::new(Arc::new(listener)), None))
    }

    /// The listener inside, if it is an `L`.
    pub fn downcast_ref<L: Listener>(&self) -> Option<&L> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The results of calling [`AnyListener::accept`] for ever.
    /// Where that lacks descriptors or memory, this waits and tries again. Each step parks.
    pub fn incoming(&self) -> impl Iterator<Item = io::Result<AnyConn>> {
        iter::repeat_with(|| crate::incoming::next(|| self.accept()))
    }

    /// Closes the listener for every handle, and ends each `accept`. Parks.
    pub fn close(&self) -> io::Result<()> {
        // First, so that whoever sees `accept` end can listen at the same path.
        self.1.iter().for_each(|file| file.remove());
        self.0.close()
    }

    /// Makes closing or dropping it leave the file of a Unix socket from [`listen`](crate::listen), as a process must
    /// that hands the listener to another. It does nothing to any other listener.
    #[doc(alias = "SetUnlinkOnClose")]
    pub fn keep_file(&self) {
        self.1.iter().for_each(|file| may_block(|| file.settled.call_once(|| ())));
    }

    /// Makes closing or dropping it remove `path`.
    pub(crate) fn removing(self, path: Option<&Path>) -> AnyListener {
        let absolute = path.and_then(|path| blocking(|| path::absolute(path)).ok());
        AnyListener(self.0, absolute.map(|path| Arc::new(SocketFile { path, settled: Once::new() })))
    }

    forward! {
        /// Parks until there is a connection, and returns it with its peer's address.
        fn accept() -> (AnyConn, Addr);
        /// The address that it listens on.
        fn local_addr() -> Addr;
    }

    forward_without_parking! {
        /// Sets the moment after which `accept` gives `TimedOut`, one that is parked included.
        fn set_deadline(at: Option<Instant>);
    }
}

impl From<Arc<dyn Listener>> for AnyListener {
    fn from(listener: Arc<dyn Listener>) -> AnyListener {
        AnyListener(Erased::new(listener), None)
    }
}

impl fmt::Debug for AnyListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyListener").field(&self.local_addr()).finish()
    }
}

/// The file of a Unix listener. It is removed only once, since the path may then be someone else's.
struct SocketFile {
    path: PathBuf,
    /// Done once it has been removed, or is to be kept.
    settled: Once,
}

impl SocketFile {
    #[inline(never)] // It reads errno.
    fn remove(&self) {
        may_block(|| self.settled.call_once(|| drop(std::fs::remove_file(&self.path))));
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        self.remove();
    }
}
