//! `Polled`, on an eventfd.

use crate::fixtures::{kind, parked};
use crate::support::on_all_procs;
use gopark::net::{Polled, is_closed};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::FromRawFd;
use std::time::Duration;

#[test]
fn an_eventfd_parks_times_out_and_closes() {
    on_all_procs(|| {
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut event = Polled::new(unsafe { File::from_raw_fd(libc::eventfd(0, libc::EFD_CLOEXEC)) }).unwrap();
        let wait = |event: Polled<File>| {
            let mut count = [0; 8];
            parked(move || event.read_with(|mut file| file.read(&mut count)).map(|_| u64::from_ne_bytes(count)))
        };
        let waiter = wait(event.clone());
        event.write_all(&7u64.to_ne_bytes()).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap(), 7);
        assert_eq!(kind(event.read(&mut [0])), ErrorKind::InvalidInput);

        event.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        assert_eq!(kind(event.read(&mut [0; 8])), ErrorKind::TimedOut);
        event.set_read_timeout(None).unwrap();
        let waiter = wait(event.clone());
        event.close().unwrap();
        assert!(is_closed(&waiter.join().unwrap().unwrap_err()));
    });
}
