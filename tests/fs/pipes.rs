//! The polled path: pipes, FIFOs, terminals and adopted descriptors.

use crate::fixtures::{Scratch, each_pipe, is_full, is_nonblocking, is_with_a_poller, pattern, terminal};
use crate::support::{alone, build, on_all_procs, runtime, settle, wait_until, watchdog, with_each_runtime};
use gopark::context::Context;
use gopark::fs::{self, File, is_closed};
use gopark::{Runtime, go};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const MORE_THAN_FITS: usize = 1 << 20;

fn read_in_background(mut reader: File) -> gopark::JoinHandle<io::Result<Vec<u8>>> {
    go(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes)
    })
}

/// With one thread, a call that blocked it would hang the test.
#[test]
fn readers_and_writers_park_and_hold_no_thread() {
    watchdog(|| {
        let runtime = build(Runtime::builder().procs(1).max_threads(1));
        runtime.run(|| {
            for (kind, reader, mut writer) in each_pipe() {
                let received = read_in_background(reader.clone());
                settle(&runtime.handle());
                assert!(!cfg!(target_os = "linux") || is_with_a_poller(&reader), "{kind}");
                assert_eq!(writer.write(&pattern(MORE_THAN_FITS)).unwrap(), MORE_THAN_FITS, "{kind}");
                drop(writer);
                assert!(received.join().unwrap().unwrap() == pattern(MORE_THAN_FITS), "{kind}");
            }
        });
    });
}

#[test]
fn plain_threads_need_no_runtime() {
    watchdog(|| {
        for (kind, reader, mut writer) in each_pipe() {
            let sender = std::thread::spawn(move || writer.write_all("x".repeat(MORE_THAN_FITS).as_bytes()));
            assert_eq!(io::read_to_string(reader).unwrap().len(), MORE_THAN_FITS, "{kind}");
            sender.join().unwrap().unwrap();
        }
    });
}

#[test]
fn long_writes_do_not_interleave() {
    const LEN: usize = 100_000;
    on_all_procs(|| {
        for (kind, reader, writer) in each_pipe() {
            for byte in 0..4 {
                let mut writer = writer.clone();
                go(move || writer.write_all(&vec![byte; LEN]));
            }
            drop(writer);
            let bytes = read_in_background(reader).join().unwrap().unwrap();
            assert_eq!(bytes.chunk_by(|a, b| a == b).map(<[u8]>::len).collect::<Vec<_>>(), [LEN; 4], "{kind}");
        }
    });
}

#[test]
fn vectored_and_empty_calls_work() {
    on_all_procs(|| {
        for (kind, mut reader, mut writer) in each_pipe() {
            assert_eq!((reader.read(&mut []).unwrap(), writer.write(&[]).unwrap()), (0, 0), "{kind}");
            let (mut first, mut second) = ([0; 1], [0; 2]);
            writer.write_all(b"abc").unwrap();
            let count = reader.read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]);
            assert_eq!((count.unwrap(), &first, &second), (3, b"a", b"bc"), "{kind}");

            let (sent, received) = (pattern(300_000), read_in_background(reader));
            let slices: Vec<_> = sent.chunks(7001).flat_map(|chunk| [IoSlice::new(&[]), IoSlice::new(chunk)]).collect();
            assert_eq!(writer.write_vectored(&slices).unwrap(), sent.len(), "{kind}");
            writer.close().unwrap();
            assert!(received.join().unwrap().unwrap() == sent, "{kind}");
        }
    });
}

#[test]
fn deadlines_end_reads_and_writes() {
    on_all_procs(|| {
        for (kind, mut reader, mut writer) in each_pipe() {
            reader.set_read_deadline(Some(Instant::now() + Duration::from_millis(2))).unwrap();
            assert_eq!(reader.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut, "{kind}");

            let mut handle = writer.clone();
            let stuck = go(move || handle.write(&pattern(MORE_THAN_FITS)));
            wait_until(|| is_full(&writer));
            writer.set_deadline(Some(Instant::now())).unwrap();
            let count = stuck.join().unwrap().unwrap();
            assert!(0 < count && count < MORE_THAN_FITS, "{kind}");
            assert_eq!(writer.write(b"x").unwrap_err().kind(), ErrorKind::TimedOut, "{kind}");

            writer.close().and_then(|()| reader.set_deadline(None)).unwrap();
            assert!(read_in_background(reader).join().unwrap().unwrap() == pattern(count), "{kind}");
        }
    });
}

#[test]
fn close_ends_parked_calls() {
    with_each_runtime(|runtime| {
        runtime.run(|| {
            for (kind, reader, writer) in each_pipe() {
                let readers = [(); 3].map(|()| read_in_background(reader.clone()));
                settle(&runtime.handle());
                reader.close().unwrap();
                readers.into_iter().for_each(|read| assert!(is_closed(&read.join().unwrap().unwrap_err()), "{kind}"));
                drop(writer);
            }
            for (kind, _reader, writer) in each_pipe() {
                let mut handle = writer.clone();
                let stuck = go(move || handle.write_all(&pattern(MORE_THAN_FITS)));
                wait_until(|| is_full(&writer));
                writer.close().unwrap();
                assert!(is_closed(&stuck.join().unwrap().unwrap_err()), "{kind}");
            }
        })
    });
}

#[test]
fn a_context_can_close_a_file() {
    on_all_procs(|| {
        let (mut reader, _writer) = fs::pipe().unwrap();
        let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(2));
        let _guard = context.close_on_done(&reader);
        assert!(is_closed(&reader.read(&mut [0]).unwrap_err()));
    });
}

#[test]
fn a_write_to_a_closed_pipe_is_an_error_and_no_signal() {
    alone(|| {
        // SAFETY: the default action is a valid one. Rust programs start with the signal ignored.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        runtime(2).run(|| {
            for (kind, reader, mut writer) in each_pipe() {
                let mut handle = writer.clone();
                let stuck = go(move || handle.write_all(&pattern(MORE_THAN_FITS)));
                wait_until(|| is_full(&writer));
                reader.close().unwrap();
                stuck.join().unwrap().unwrap_err();
                assert_eq!(writer.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe, "{kind}");
            }
        });
    });
}

#[test]
fn misuse_of_a_pipe_is_an_error_and_no_hang() {
    on_all_procs(|| {
        for (kind, mut reader, mut writer) in each_pipe() {
            assert_eq!(reader.rewind().unwrap_err().kind(), ErrorKind::NotSeekable, "{kind}");
            assert_eq!(reader.read_at(&mut [0], 0).unwrap_err().kind(), ErrorKind::NotSeekable, "{kind}");
            if kind != "adopted socket" {
                assert_eq!(gopark::os_error(&reader.write(b"x").unwrap_err()), Some(libc::EBADF), "{kind}");
                assert_eq!(gopark::os_error(&writer.read(&mut [0]).unwrap_err()), Some(libc::EBADF), "{kind}");
            }
        }
    });
}

#[test]
fn opening_a_fifo_waits_for_the_other_end() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let path = dir.fifo();
        let same_path = path.clone();
        let reader = go(move || fs::read_to_string(same_path));
        fs::write(path, "met").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), "met");
    });
}

#[test]
fn a_terminal_parks_and_keeps_its_flags() {
    on_all_procs(|| {
        let (keyboard, inner) = terminal();
        let (mut keyboard, mut inner, mut line) = (File::from(keyboard), File::from(inner), [0; 16]);
        assert!(inner.is_terminal() && !fs::pipe().unwrap().0.is_terminal());
        inner.set_read_deadline(Some(Instant::now() + Duration::from_millis(2))).unwrap();
        assert_eq!(inner.read(&mut line).unwrap_err().kind(), ErrorKind::TimedOut);
        inner.set_read_deadline(None).unwrap();
        let typist = go(move || keyboard.write_all(b"typed\n").map(|()| keyboard));
        let count = inner.read(&mut line).unwrap();
        assert_eq!(&line[..count], b"typed\n");
        assert!(!is_nonblocking(&inner) && !is_nonblocking(&typist.join().unwrap().unwrap()));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn an_eventfd_parks() {
    use std::os::fd::FromRawFd;
    on_all_procs(|| {
        // SAFETY: the call gives a descriptor that nothing else owns.
        let mut counter = unsafe { File::from_raw_fd(libc::eventfd(0, libc::EFD_CLOEXEC)) };
        counter.set_deadline(None).unwrap();
        let (mut adder, mut value) = (counter.clone(), [0; 8]);
        go(move || adder.write_all(&7u64.to_ne_bytes()));
        counter.read_exact(&mut value).unwrap();
        assert_eq!(u64::from_ne_bytes(value), 7);
    });
}

#[test]
fn a_descriptor_leaves_only_its_last_handle_and_blocks_again() {
    let (reader, _writer) = fs::pipe().unwrap();
    assert!(is_nonblocking(&reader.as_fd()));
    assert_eq!(OwnedFd::try_from(reader.clone()).unwrap_err().kind(), ErrorKind::ResourceBusy);
    assert!(!is_nonblocking(&OwnedFd::try_from(reader).unwrap()));
}
