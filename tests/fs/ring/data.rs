//! Which calls take the ring, and that they move the bytes and the position as system calls would.

use super::parity;
use super::support::{KERNEL_OFFERS_RINGS, alone, assert_calls, calls, evict, on_all_procs, on_procs, runtime};
use crate::fixtures::{Scratch, pattern, set_limit};
use gopark::fs::{self, File};
use gopark::{Runtime, blocking, scope};
use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::{ptr, slice, thread};

const RECORD: usize = 1000;

#[test]
fn the_shared_tests_reach_the_ring() {
    on_all_procs(|| {
        parity::ours::contents();
        assert_eq!(calls() > 0, *KERNEL_OFFERS_RINGS);
    });
}

#[test]
fn every_write_and_sync_is_one_call() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let mut file = File::create(dir.join("file")).unwrap();
        assert_calls(1, || file.write(b"ab")).unwrap();
        assert_calls(1, || file.write_vectored(&[b"c", b"d"].map(|bytes| IoSlice::new(bytes)))).unwrap();
        assert_calls(1, || file.write_at(b"e", 4)).unwrap();
        assert_calls(2, || file.sync_all().and_then(|()| file.sync_data())).unwrap();
        assert_eq!(std::fs::read(dir.join("file")).unwrap(), b"abcde");
    });
}

#[test]
fn a_caller_that_keeps_its_thread_and_a_shared_position_take_system_calls() {
    on_procs(2, || {
        let dir = Scratch::new();
        let mut file = File::create(dir.join("file")).unwrap();
        let mut adopted = File::from(std::fs::File::options().append(true).open(dir.join("file")).unwrap());
        assert_calls(0, || {
            blocking(|| file.write_all(b"a")).unwrap();
            let same_thread = gopark::lock_os_thread();
            file.write_all(b"b").unwrap();
            drop(same_thread);
            let _borrowed = file.as_fd();
            (&file).write_all(b"c").and_then(|()| adopted.write_all(b"d")).unwrap();
        });
        assert_calls(1, || file.write_all_at(b"e", 4)).unwrap();
        assert_eq!(std::fs::read(dir.join("file")).unwrap(), b"abcde");
    });
}

#[test]
fn a_runtime_whose_goroutines_keep_their_threads_has_no_ring() {
    let runtime = Runtime::builder().io_uring(true).build_thread_per_goroutine().unwrap();
    assert_eq!(runtime.stats().io_uring_calls, None);
}

#[test]
fn a_read_is_whole_however_much_of_it_is_cached() {
    on_all_procs(|| {
        let (dir, expected) = (Scratch::new(), pattern((8 << 20) + 5));
        let path = dir.join("file");
        std::fs::write(&path, &expected).unwrap();
        for (cached, flags) in [(0, 0), (4 << 20, 0), (4 << 20, libc::O_NONBLOCK)] {
            let mut file = File::options().read(true).custom_flags(flags).open(&path).unwrap();
            let mut found = vec![0; 9 << 20];
            evict(&path, cached);
            assert_eq!(file.read_at(&mut found, 1).unwrap(), expected.len() - 1);
            assert!(found.starts_with(&expected[1..]));
            evict(&path, cached);
            let mut slices: Vec<_> = found.chunks_mut(100_000).map(IoSliceMut::new).collect();
            assert_eq!(file.read_vectored(&mut slices).unwrap(), expected.len());
            assert!(slices[0].len() == 100_000 && found.starts_with(&expected));
            assert_eq!(file.stream_position().unwrap(), expected.len() as u64);
        }
        assert_eq!(calls() > 0, *KERNEL_OFFERS_RINGS);
    });
}

#[test]
fn a_file_that_is_made_up_as_it_is_read_comes_whole() {
    on_all_procs(|| {
        for path in ["/proc/version", "/proc/filesystems", "/sys/devices/system/cpu/possible"] {
            assert_eq!(fs::read(path).ok(), std::fs::read(path).ok(), "{path}");
        }
    });
}

#[test]
fn direct_reads_take_the_ring_only_at_an_offset() {
    #[repr(align(4096))]
    struct Page([u8; 4096]);
    on_all_procs(|| {
        let (dir, expected, mut page) = (Scratch::new(), pattern(8192), Box::new(Page([0; 4096])));
        std::fs::write(dir.join("file"), &expected).unwrap();
        let mut file = match File::options().read(true).custom_flags(libc::O_DIRECT).open(dir.join("file")) {
            // This file system has no such reads.
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            opened => opened.unwrap(),
        };
        for (offset, expected) in [0, 4096].into_iter().zip(expected.chunks(4096)) {
            assert_calls(1, || file.read_exact_at(&mut page.0, offset)).unwrap();
            assert_eq!(page.0, expected);
            assert_calls(0, || file.read_exact(&mut page.0)).unwrap();
            assert_eq!(page.0, expected);
        }
    });
}

/// Calls `body` with each number below 16 at once: from goroutines, one that keeps its thread, and a plain thread.
fn from_every_kind_of_caller<T: Send>(body: impl Fn(u8) -> T + Sync) -> Vec<T> {
    let body = &body;
    scope(|s| {
        let mut callers: Vec<_> = (0..14).map(|number| s.go(move || body(number))).collect();
        callers.push(s.go(|| blocking(|| body(14))));
        callers.push(s.go(|| blocking(|| thread::scope(|s| s.spawn(|| body(15)).join().unwrap()))));
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    })
}

/// Checks that each of those callers has `count` records, filled with its number.
fn assert_whole_records(bytes: &[u8], count: u8) {
    let mut records: Vec<_> = bytes.chunks(RECORD).collect();
    records.sort();
    let expected = (0..16).flat_map(|number| vec![number; RECORD * usize::from(count)]);
    assert!(records.concat().into_iter().eq(expected), "a record is lost, repeated or torn");
}

#[test]
fn callers_that_share_a_position_neither_skip_nor_repeat() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let mut file = File::create_new(dir.join("file")).unwrap();
        let write = |number| (0..50).for_each(|_| assert_eq!((&file).write(&[number; RECORD]).unwrap(), RECORD));
        assert_calls(14 * 50, || from_every_kind_of_caller(write));
        evict(&dir.join("file"), 0);
        file.rewind().unwrap();
        let parts = from_every_kind_of_caller(|_| {
            let (mut part, mut record) = (Vec::new(), [0; RECORD]);
            while let count @ 1.. = (&file).read(&mut record).unwrap() {
                part.extend(&record[..count]);
            }
            part
        });
        assert_whole_records(&parts.concat(), 50);
    });
}

#[test]
fn appends_through_separate_descriptors_stay_whole() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let append = |number| {
            let mut file = File::options().create(true).append(true).open(dir.join("log")).unwrap();
            (0..50).for_each(|_| assert_eq!(file.write(&[number; RECORD]).unwrap(), RECORD));
        };
        assert_calls(14 * 50, || from_every_kind_of_caller(append));
        assert_whole_records(&std::fs::read(dir.join("log")).unwrap(), 50);
    });
}

#[test]
fn a_buffer_of_four_gibibytes_is_not_taken_for_an_empty_one() {
    const LEN: usize = 1 << 32;
    alone(|| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, is all zeros, and is never unmapped.
        let huge: &mut [u8] = unsafe {
            let start = libc::mmap(ptr::null_mut(), LEN, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            slice::from_raw_parts_mut(start.cast(), LEN)
        };
        set_limit(libc::RLIMIT_FSIZE as _, 5000);
        runtime(1).run(|| {
            let dir = Scratch::new();
            for append in [false, true] {
                let path = dir.join(&append.to_string());
                let mut file = File::options().create(true).read(true).write(true).append(append).open(&path).unwrap();
                assert_eq!(assert_calls(1, || file.write(huge)).unwrap(), 5000);
                assert_eq!(file.stream_position().unwrap(), 5000);
                evict(&path, 0);
                assert_eq!(file.read_at(huge, 0).unwrap(), 5000);
            }
        });
    });
}

#[test]
fn more_slices_than_one_call_takes_make_a_short_write() {
    on_procs(1, || {
        let dir = Scratch::new();
        let mut file = File::create(dir.join("file")).unwrap();
        assert_eq!(assert_calls(1, || file.write_vectored(&vec![IoSlice::new(b"x"); 2000])).unwrap(), 1024);
        assert_eq!(file.stream_position().unwrap(), 1024);
    });
}
