//! What is particular to `pipe`.

use crate::fixtures::{kind, parked};
use crate::support::on_all_procs;
use gopark::{go, net, time};
use std::io::{self, ErrorKind::BrokenPipe, Read, Write};

#[test]
fn an_interrupted_write_counts_exactly_what_the_reader_gets() {
    on_all_procs(|| {
        for (capacity, rest) in [(0, ""), (3, "cde")] {
            let (near, mut far) = net::buffered_pipe(capacity);
            let mut writer = near.clone();
            let write = parked(move || writer.write(b"abcdefgh"));
            far.read_exact(&mut [0; 2]).unwrap();
            near.set_write_deadline(Some(time::now())).unwrap();
            assert_eq!(write.join().unwrap().unwrap(), 2 + capacity);
            drop(near);
            assert_eq!(io::read_to_string(far).unwrap(), rest);
        }
    });
}

#[test]
fn dropping_the_reader_breaks_a_parked_write() {
    on_all_procs(|| {
        let (mut near, far) = net::pipe();
        let write = parked(move || near.write(b"x"));
        drop(far);
        assert_eq!(kind(write.join().unwrap()), BrokenPipe);
    });
}

#[test]
fn writes_do_not_interleave() {
    const LEN: usize = 70_000;
    on_all_procs(|| {
        let (near, mut far) = net::pipe();
        for (fill, mut writer) in (0..4).zip(std::iter::repeat_n(near, 4)) {
            go(move || writer.write_all(&vec![fill; LEN]).unwrap());
        }
        let mut received = Vec::new();
        assert_eq!(far.read_to_end(&mut received).unwrap(), 4 * LEN);
        assert!(received.chunks(LEN).all(|write| write.iter().all(|&byte| byte == write[0])));
    });
}
