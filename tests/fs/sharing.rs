//! Files that several goroutines use at once.

use crate::fixtures::{Scratch, each_pipe};
use crate::support::on_all_procs;
use gopark::fs::{self, File};
use gopark::{scope, yield_now};
use std::fmt;
use std::io::{self, Write};

/// Lets the other writers in, between two pieces of a line.
struct Pause;

impl fmt::Display for Pause {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        yield_now();
        Ok(())
    }
}

fn write_lines(file: &File) {
    scope(|s| {
        for number in 0..20 {
            s.go(move || writeln!(&*file, "{number}{Pause} {number}").unwrap());
            s.go(move || writeln!(file.clone(), "{number}{Pause} {number}").unwrap());
        }
    });
    file.close().unwrap();
}

#[test]
fn each_writeln_stays_whole() {
    let is_whole = |line: &str| line.split_once(' ').is_some_and(|(first, second)| first == second);
    on_all_procs(|| {
        let dir = Scratch::new();
        write_lines(&File::create(dir.join("log")).unwrap());
        let (_, reader, writer) = each_pipe().swap_remove(0);
        write_lines(&writer);
        for text in [fs::read_to_string(dir.join("log")).unwrap(), io::read_to_string(reader).unwrap()] {
            assert_eq!(text.lines().filter(|line| is_whole(line)).count(), 40, "{text}");
        }
    });
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_error_of_closing_is_returned_although_the_descriptor_is_held() {
    use std::os::fd::AsFd;
    crate::support::alone(|| {
        let dir = Scratch::new();
        let [alone, borrowed, busy, holder] = [(); 4].map(|()| File::create(dir.join("data")).unwrap());
        drop(dir);
        let _borrow = borrowed.as_fd();
        holder.lock().unwrap();
        let locker = busy.clone();
        std::thread::spawn(move || locker.lock());
        let waiter = format!("-> FLOCK  ADVISORY  WRITE {} ", std::process::id());
        crate::support::wait_until(|| std::fs::read_to_string("/proc/locks").unwrap().contains(&waiter));
        crate::filter::refuse(libc::SYS_close);
        for file in [alone, borrowed, busy] {
            assert_eq!(gopark::os_error(&file.close().unwrap_err()), Some(libc::EPERM));
        }
    });
}
