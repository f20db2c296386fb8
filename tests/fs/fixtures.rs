//! Scratch directories, the kinds of pipe, shell commands, and views of a descriptor's state.

use gopark::fs::{self, File};
use gopark::process::Command;
use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, ptr};

/// An empty directory that is removed with this value.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("fs-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = std::fs::remove_dir_all(&path);
        std::fs::create_dir_all(&path).unwrap();
        Scratch(path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn fifo(&self) -> PathBuf {
        let path = self.join("fifo");
        let c_path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the path ends in a NUL, and outlives the call.
        assert_eq!(unsafe { libc::mkfifo(c_path.as_ptr(), 0o600) }, 0);
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// A read end and a write end for each way in which a `File` avoids blocking.
pub fn each_pipe() -> Vec<(&'static str, File, File)> {
    let adopt = |name, reader: OwnedFd, writer: OwnedFd| (name, File::from(reader), File::from(writer));
    let (own, std, sockets) = (fs::pipe().unwrap(), io::pipe().unwrap(), UnixStream::pair().unwrap());
    let mut pipes = vec![
        ("pipe", own.0, own.1),
        adopt("adopted pipe", std.0.into(), std.1.into()),
        adopt("adopted socket", sockets.0.into(), sockets.1.into()),
    ];
    // There a FIFO cannot be polled, and blocks.
    if !cfg!(target_os = "macos") {
        let (fifo, adopted) = (open_fifo(), open_fifo());
        pipes.push(("FIFO", fifo.0, fifo.1));
        pipes.push(adopt("adopted FIFO", adopted.0.try_into().unwrap(), adopted.1.try_into().unwrap()));
    }
    pipes
}

fn open_fifo() -> (File, File) {
    let scratch = Scratch::new();
    let path = scratch.fifo();
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    (reader, File::options().write(true).open(&path).unwrap())
}

/// The two sides of a new pseudo-terminal: the keyboard and screen, and what a program sees.
pub fn terminal() -> (OwnedFd, OwnedFd) {
    let (mut outer, mut inner) = (0, 0);
    // SAFETY: the optional arguments are null, and the call gives two descriptors that nothing else owns.
    unsafe {
        assert_eq!(libc::openpty(&mut outer, &mut inner, ptr::null_mut(), ptr::null_mut(), ptr::null_mut()), 0);
        (OwnedFd::from_raw_fd(outer), OwnedFd::from_raw_fd(inner))
    }
}

/// Whether an epoll instance of this process has `file`, by the kernel's account.
pub fn is_with_a_poller(file: &File) -> bool {
    let (number, inode) = (file.as_raw_fd().to_string(), format!("ino:{:x}", file.metadata().unwrap().ino()));
    let is_entry = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        words.starts_with(&["tfd:", &number]) && words.contains(&&*inode)
    };
    let mut descriptors = std::fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
    descriptors.any(|entry| std::fs::read_to_string(entry.path()).is_ok_and(|info| info.lines().any(is_entry)))
}

pub fn is_nonblocking(fd: &impl AsRawFd) -> bool {
    // SAFETY: it only reads the flags.
    let flags = unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) };
    assert_ne!(flags, -1);
    flags & libc::O_NONBLOCK != 0
}

pub fn set_nonblocking(fd: &impl AsRawFd, nonblocking: bool) {
    // SAFETY: the argument outlives the call.
    assert_eq!(unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONBIO, &i32::from(nonblocking)) }, 0);
}

pub fn is_full(writer: &impl AsRawFd) -> bool {
    // SAFETY: there is one `pollfd`, which outlives the call.
    unsafe { libc::poll(&mut libc::pollfd { fd: writer.as_raw_fd(), events: libc::POLLOUT, revents: 0 }, 1, 0) == 0 }
}

/// Sets a soft limit of this process.
pub fn set_limit(resource: u32, soft: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives both calls.
    unsafe {
        assert_eq!(libc::getrlimit(resource as _, &mut limit), 0);
        limit.rlim_cur = soft;
        assert_eq!(libc::setrlimit(resource as _, &limit), 0);
    }
}

/// Bytes in which a lost, repeated or misplaced stretch shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

pub fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    command
}

pub fn printed_by(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().to_owned()
}
