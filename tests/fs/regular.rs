//! The blocking path: regular files, directories, and devices that cannot be polled.

use super::support::{alone, on_all_procs, on_procs, runtime, wait_until, watchdog};
use crate::fixtures::{Scratch, is_nonblocking, is_with_a_poller, pattern, set_limit};
use gopark::fs::{self, File, is_closed};
use gopark::net::{TcpListener, TcpStream};
use gopark::{go, yield_now};
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Locks `path`, and starts a goroutine that is stuck in the kernel, on the given `File`, until the lock is released.
fn block_a_call(path: &Path) -> (std::fs::File, File, gopark::JoinHandle<std::io::Result<()>>) {
    let holder = std::fs::File::create(path).unwrap();
    holder.lock().unwrap();
    let file = File::open(path).unwrap();
    let handle = file.clone();
    let blocked = go(move || handle.lock());
    let inode = format!(":{} ", holder.metadata().unwrap().ino());
    let is_waiter = |line: &str| line.contains("->") && line.contains(&inode);
    wait_until(|| fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiter));
    (holder, file, blocked)
}

#[test]
fn what_cannot_be_polled_takes_no_deadline() {
    let dir = Scratch::new();
    fs::write(dir.join("file"), "x").unwrap();
    for path in [dir.join("file"), dir.join("."), "/dev/null".into()] {
        for file in [File::open(&path).unwrap(), OwnedFd::from(std::fs::File::open(&path).unwrap()).into()] {
            for set in [File::set_deadline, File::set_read_deadline, File::set_write_deadline] {
                assert_eq!(set(&file, Some(Instant::now())).unwrap_err().kind(), ErrorKind::Unsupported);
            }
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn reading_a_file_meets_neither_the_poller_nor_another_thread() {
    watchdog(|| {
        let (dir, runtime) = (Scratch::new(), runtime(1));
        fs::write(dir.join("file"), "x").unwrap();
        let reads_by_this_thread = || {
            let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
            counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse::<u32>().ok()).unwrap()
        };
        runtime.run(|| {
            let file = File::open(dir.join("file")).unwrap();
            let _same_thread = gopark::lock_os_thread();
            let before = reads_by_this_thread();
            (0..1000).for_each(|_| file.read_exact_at(&mut [0], 0).unwrap());
            assert!(reads_by_this_thread() >= before + 1000);
            assert!(!is_with_a_poller(&file) && !is_nonblocking(&file));
        });
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn on_one_p_a_blocked_file_call_leaves_sockets_served() {
    watchdog(|| {
        let runtime = runtime(1);
        runtime.run(|| {
            let dir = Scratch::new();
            let (holder, _file, blocked) = block_a_call(&dir.join("file"));
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            go(move || listener.accept().and_then(|(conn, _)| std::io::copy(&mut &conn, &mut &conn)));
            for byte in 0..100 {
                let mut echoed = [0];
                client.write_all(&[byte]).and_then(|()| client.read_exact(&mut echoed)).unwrap();
                assert_eq!(echoed, [byte]);
            }
            assert!(!blocked.is_finished());
            holder.unlock().unwrap();
            blocked.join().unwrap().unwrap();
        });
        assert!(runtime.stats().retakes > 0);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn close_does_not_wait_for_a_call_that_is_stuck_in_the_kernel() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let (holder, file, blocked) = block_a_call(&dir.join("file"));
        file.close().unwrap();
        assert!(is_closed(&file.metadata().unwrap_err()));
        holder.unlock().unwrap();
        blocked.join().unwrap().unwrap();
        // The file went with that call, and its lock with it, although a handle remains.
        holder.lock().unwrap();
        drop(file);
    });
}

#[test]
fn every_call_after_close_says_so() {
    on_procs(1, || {
        let dir = Scratch::new();
        let mut file = File::create_new(dir.join("file")).unwrap();
        file.clone().close().unwrap();
        let errors = [
            file.read(&mut [0]).err(),
            file.read_to_end(&mut Vec::new()).err(),
            file.read_at(&mut [0], 0).err(),
            file.write(b"x").err(),
            file.flush().err(),
            file.rewind().err(),
            file.sync_all().err(),
            file.try_lock().err().map(Into::into),
            file.try_clone().err(),
            file.set_deadline(None).err(),
            file.close().err(),
            OwnedFd::try_from(file).err(),
        ];
        assert!(errors.iter().all(|error| error.as_ref().is_some_and(is_closed)), "{errors:?}");
    });
}

#[test]
fn reads_that_race_with_close_never_reach_the_next_file() {
    on_all_procs(|| {
        let dir = Scratch::new();
        fs::write(dir.join("ours"), "o").and_then(|()| fs::write(dir.join("next"), "n")).unwrap();
        for _ in 0..30 {
            let (file, reads) = (File::open(dir.join("ours")).unwrap(), Arc::new(AtomicUsize::new(0)));
            let readers = [(); 3].map(|()| {
                let (file, reads, mut byte) = (file.clone(), reads.clone(), [0]);
                go(move || {
                    loop {
                        match file.read_exact_at(&mut byte, 0) {
                            Ok(()) => assert_eq!(&byte, b"o"),
                            Err(error) => break error,
                        }
                        if reads.fetch_add(1, Relaxed) % 16 == 0 {
                            yield_now();
                        }
                    }
                })
            });
            while reads.load(Relaxed) < 50 {
                yield_now();
            }
            file.close().unwrap();
            let _next = File::open(dir.join("next")).unwrap();
            readers.into_iter().for_each(|reader| assert!(is_closed(&reader.join().unwrap())));
        }
    });
}

#[test]
fn a_borrowed_descriptor_is_dead_after_close() {
    let dir = Scratch::new();
    let file = File::create(dir.join("file")).unwrap();
    let borrowed = file.as_fd();
    file.close().unwrap();
    let _next = File::create(dir.join("next")).unwrap();
    let mut dead = std::fs::File::from(borrowed.try_clone_to_owned().unwrap());
    for error in [dead.write(b"x").unwrap_err(), dead.read(&mut [0]).unwrap_err()] {
        assert_eq!(error.raw_os_error(), Some(if cfg!(target_os = "linux") { libc::EBADF } else { libc::ENOTCONN }));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs /dev/full")]
fn a_write_to_a_full_disk_returns_the_error() {
    on_all_procs(|| {
        assert_eq!(File::create("/dev/full").unwrap().write(b"x").unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(fs::write("/dev/full", "x").unwrap_err().kind(), ErrorKind::StorageFull);
    });
}

#[test]
fn a_write_past_the_size_limit_returns_the_error() {
    alone(|| {
        set_limit(libc::RLIMIT_FSIZE as _, 1000);
        runtime(1).run(|| {
            let dir = Scratch::new();
            let mut file = File::create(dir.join("file")).unwrap();
            assert_eq!(file.write(&pattern(1500)).unwrap(), 1000);
            assert_eq!(file.write(b"x").unwrap_err().kind(), ErrorKind::FileTooLarge);
            assert_eq!(file.set_len(1001).unwrap_err().kind(), ErrorKind::FileTooLarge);
            assert_eq!(fs::read(dir.join("file")).unwrap(), pattern(1000));
        });
    });
}

#[test]
fn a_tree_deeper_than_a_small_stack_is_removed() {
    on_procs(1, || {
        let dir = Scratch::new();
        let top = dir.join("deep");
        // Elsewhere a path has at most 1,024 bytes.
        std::fs::create_dir_all(top.join("d/".repeat(if cfg!(target_os = "linux") { 600 } else { 200 }))).unwrap();
        let remover = gopark::GoBuilder::new().stack_size(32 << 10);
        remover.go(move || fs::remove_dir_all(top)).unwrap().join().unwrap().unwrap();
        assert!(!fs::exists(dir.join("deep")).unwrap());
    });
}

#[test]
fn ownership_can_be_given_to_the_owner() {
    let dir = Scratch::new();
    fs::symlink("missing", dir.join("link")).unwrap();
    let owner = Some(fs::symlink_metadata(dir.join("link")).unwrap().uid());
    fs::lchown(dir.join("link"), owner, None).unwrap();
    assert_eq!(fs::chown(dir.join("link"), owner, None).unwrap_err().kind(), ErrorKind::NotFound);
}
