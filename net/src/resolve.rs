//! Turning std's `ToSocketAddrs` into addresses, and trying them in turn.

use crate::Resolver;
use gopark_runtime::blocking;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

/// Returns the first success of `attempt`, or its last error.
pub(crate) fn each_addr<T>(
    addrs: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for addr in socket_addrs(&addrs)? {
        match attempt(addr) {
            Ok(success) => return Ok(success),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(|| io::Error::new(ErrorKind::InvalidInput, "could not resolve to any addresses")))
}

/// A name waits for a place among the system resolver's look-ups. A literal address waits for nothing. Parks.
pub(crate) fn socket_addrs<A: ToSocketAddrs>(addrs: &A) -> io::Result<A::Iter> {
    let place = is_name(addrs).then(|| Resolver::system().places().acquire());
    blocking(move || {
        let _place = place;
        addrs.to_socket_addrs()
    })
}

/// Whether `addrs` is one of std's forms that holds text, and that text is no literal address.
/// The trait itself does not say, and a user's own type is opaque.
#[allow(unsafe_code)]
fn is_name<A>(addrs: &A) -> bool {
    macro_rules! any_of {
        ($($type:ty),* => $test:expr) => {$(
            if typeid::of::<A>() == typeid::of::<$type>() {
                // SAFETY: the types differ only in lifetimes, which outlast `addrs` and are only shortened.
                return $test(unsafe { &*std::ptr::from_ref(addrs).cast::<$type>() });
            }
        )*};
    }
    any_of!(&str, &&str, String, &String => |text: &str| text.parse::<SocketAddr>().is_err());
    any_of!((&str, u16), &(&str, u16) => |(host, _): &(&str, u16)| host.parse::<IpAddr>().is_err());
    any_of!((String, u16), &(String, u16) => |(host, _): &(String, u16)| host.parse::<IpAddr>().is_err());
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_count_as_look_ups() {
        let name = String::from("localhost:80");
        assert!(is_name(&name.as_str()) && is_name(&name) && is_name(&&name));
        assert!(is_name(&("localhost", 80u16)) && is_name(&(String::from("localhost"), 80u16)));
        assert!(!is_name(&"[::1]:80") && !is_name(&("127.0.0.1", 80u16)));
        assert!(!is_name(&SocketAddr::from(([127, 0, 0, 1], 80))));
    }
}
