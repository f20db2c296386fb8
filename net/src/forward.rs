//! Implementing `Conn` and `Listener` for a type from the methods that it already has.

use std::ops::Deref;
use std::sync::Arc;

/// Methods of an erased handle that only pass through to what it holds.
macro_rules! forward {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$result> {
            self.0.$name($($argument),*)
        }
    )*};
}

/// Like `forward!`, for methods that promise not to park, whatever the user's type does.
macro_rules! forward_without_parking {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        /// Never parks.
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<()> {
            gopark_runtime::fd::may_block(|| self.0.$name($($argument),*))
        }
    )*};
}

/// A handle to a user's value, whose destructor may wait. Dropping a handle never parks, so that blocks the thread.
pub(crate) struct Erased<T: ?Sized>(Option<Arc<T>>);

impl<T: ?Sized> Erased<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Erased(Some(value))
    }
}

impl<T: ?Sized> Clone for Erased<T> {
    fn clone(&self) -> Self {
        Erased(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Erased<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until the drop")
    }
}

impl<T: ?Sized> Drop for Erased<T> {
    fn drop(&mut self) {
        gopark_runtime::fd::may_block(|| self.0 = None);
    }
}

/// Lets a context close a type that has a `close` of its own.
macro_rules! close_trait {
    ($ours:ident) => {
        impl gopark_runtime::context::Close for $ours {
            fn close(&self) -> std::io::Result<()> {
                $ours::close(self)
            }
        }
    };
}

/// `Conn` for a type with these methods of its own. The caller gives those that read and write.
macro_rules! conn_trait {
    ($ours:ident { $($transfer:item)* }) => {
        close_trait!($ours);

        impl $crate::Conn for $ours {
            $($transfer)*

            fn close(&self) -> std::io::Result<()> {
                $ours::close(self)
            }

            fn local_addr(&self) -> std::io::Result<$crate::Addr> {
                $ours::local_addr(self).map($crate::Addr::from)
            }

            fn peer_addr(&self) -> std::io::Result<$crate::Addr> {
                $ours::peer_addr(self).map($crate::Addr::from)
            }

            fn set_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                $ours::set_deadline(self, at)
            }

            fn set_read_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                $ours::set_read_deadline(self, at)
            }

            fn set_write_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                $ours::set_write_deadline(self, at)
            }
        }
    };
}

/// `Conn` for a stream, a reference to which is `Read` and `Write`.
macro_rules! stream_conn {
    ($ours:ident) => {
        conn_trait!($ours {
            fn read(&self, buf: &mut [u8]) -> std::io::Result<usize> {
                std::io::Read::read(&mut &*self, buf)
            }

            fn read_vectored(&self, bufs: &mut [std::io::IoSliceMut<'_>]) -> std::io::Result<usize> {
                std::io::Read::read_vectored(&mut &*self, bufs)
            }

            fn write(&self, buf: &[u8]) -> std::io::Result<usize> {
                std::io::Write::write(&mut &*self, buf)
            }

            fn write_vectored(&self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                std::io::Write::write_vectored(&mut &*self, bufs)
            }

            fn flush(&self) -> std::io::Result<()> {
                std::io::Write::flush(&mut &*self)
            }

            fn shutdown(&self, how: std::net::Shutdown) -> std::io::Result<()> {
                $ours::shutdown(self, how)
            }
        });
    };
}

/// `Conn` for a connected datagram socket: each read and each write is one datagram.
macro_rules! datagram_conn {
    ($ours:ident { $($more:item)* }) => {
        conn_trait!($ours {
            fn read(&self, buf: &mut [u8]) -> std::io::Result<usize> {
                self.recv(buf)
            }

            fn read_vectored(&self, bufs: &mut [std::io::IoSliceMut<'_>]) -> std::io::Result<usize> {
                self.0.retry(gopark_runtime::fd::Direction::Read, |socket| {
                    $crate::backend::Transfer::recv_vectored(socket, bufs)
                })
            }

            fn write(&self, buf: &[u8]) -> std::io::Result<usize> {
                self.send(buf)
            }

            $($more)*
        });
    };
}

/// `Listener` for a type with these methods of its own.
macro_rules! listener_trait {
    ($ours:ident) => {
        close_trait!($ours);

        impl $crate::Listener for $ours {
            fn accept(&self) -> std::io::Result<($crate::AnyConn, $crate::Addr)> {
                $ours::accept(self).map(|(conn, peer)| ($crate::AnyConn::new(conn), peer.into()))
            }

            fn close(&self) -> std::io::Result<()> {
                $ours::close(self)
            }

            fn local_addr(&self) -> std::io::Result<$crate::Addr> {
                $ours::local_addr(self).map($crate::Addr::from)
            }

            fn set_deadline(&self, at: Option<std::time::Instant>) -> std::io::Result<()> {
                $ours::set_deadline(self, at)
            }
        }
    };
}
