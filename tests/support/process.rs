//! What the kernel says about a process, and its limit on open files.

use std::time::Duration;
use std::{fs, process};

fn entries(pid: u32, folder: &str) -> usize {
    fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count()
}

pub fn threads_of(pid: u32) -> usize {
    entries(pid, "task")
}

pub fn descriptors_of(pid: u32) -> usize {
    entries(pid, "fd")
}

pub fn threads() -> usize {
    threads_of(process::id())
}

pub fn descriptors() -> usize {
    descriptors_of(process::id())
}

/// Whether `address` lies in one of this process's mappings.
pub fn is_mapped(address: usize) -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().lines().any(|line| {
        let mut bounds = line.split(['-', ' ']).map(|bound| usize::from_str_radix(bound, 16).unwrap());
        (bounds.next().unwrap()..bounds.next().unwrap()).contains(&address)
    })
}

/// The processor time that all of this process's threads have used.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The soft and the hard limit.
pub fn open_file_limits() -> (u64, u64) {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limits` is valid for the write.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) }, 0);
    (limits.rlim_cur, limits.rlim_max)
}

pub fn set_open_file_limits(soft: u64, hard: u64) {
    // SAFETY: the limits are valid for the read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: soft, rlim_max: hard }) }, 0);
}

/// The bytes that `/proc/self/status` gives for `field`, such as `VmRSS`.
pub fn memory(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}
