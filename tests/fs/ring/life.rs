//! A ring's life: its threads, a kernel that refuses it, and calls that are under way at a close or a drop.

use super::parity;
use super::support::{PROCS, alone_with_rings, calls, runtime, wait_until};
use crate::filter::{self, Dam};
use crate::fixtures::{Scratch, pattern};
use crate::support::process::{descriptors, threads};
use crate::support::{self, settle};
use gopark::fs::{self, File, is_closed};
use gopark::{Handle, JoinHandle, Runtime, go};
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;

/// More than the kernel is given at once.
const CROWD: usize = 3000;

/// Starts a goroutine to write each byte of [`pattern`], and waits until all have parked behind `dam`.
fn held_writes(file: &File, count: usize, dam: &Dam) -> Vec<JoinHandle<io::Result<()>>> {
    let write = |(offset, byte)| {
        let file = file.clone();
        go(move || file.write_all_at(&[byte], offset))
    };
    let writers: Vec<_> = (0..).zip(pattern(count)).map(write).collect();
    wait_until(|| dam.holds_a_submission());
    settle(&Handle::current().unwrap());
    assert!(!writers.iter().any(JoinHandle::is_finished));
    writers
}

/// The threads, descriptors and mappings of rings in this process.
fn traces_of_rings() -> Vec<String> {
    let entries = |folder| std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    let names = entries("/proc/self/task").flat_map(|task| std::fs::read_to_string(task.join("comm")));
    let files = entries("/proc/self/fd").flat_map(std::fs::read_link).map(|file| file.display().to_string());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let all = names.chain(files).chain(maps.lines().map(String::from));
    all.filter(|line| ["gopark-ring", "iou-wrk", "[io_uring]"].iter().any(|name| line.contains(name))).collect()
}

#[test]
fn thousands_of_slow_calls_hold_no_threads() {
    alone_with_rings(|| {
        let (dir, runtimes, dam) = (Scratch::new(), PROCS.map(runtime), Dam::new());
        let files = PROCS.map(|procs| File::create(dir.join(&procs.to_string())).unwrap());
        let before = threads();
        let start = |index: usize| runtimes[index].run(|| held_writes(&files[index], CROWD, &dam));
        let writers = [0, 1, 2].map(start);
        // Each P's M, and a few more for any that sysmon took to be stuck on a busy machine.
        assert!(threads() < before + 100, "{} threads", threads());
        assert!(runtimes.iter().all(|runtime| runtime.stats().goroutines >= CROWD));
        dam.open();
        writers.into_iter().flatten().for_each(|writer| writer.join().unwrap().unwrap());
        for (runtime, procs) in runtimes.iter().zip(PROCS) {
            assert_eq!(runtime.stats().io_uring_calls, Some(CROWD as u64));
            assert_eq!(fs::read(dir.join(&procs.to_string())).unwrap(), pattern(CROWD));
        }
    });
}

#[test]
fn the_kernels_workers_are_few() {
    alone_with_rings(|| {
        let dir = Scratch::new();
        let file = File::create(dir.join("file")).unwrap();
        runtime(2).run(|| {
            let sync = |offset| {
                let file = file.clone();
                go(move || file.write_all_at(b"x", offset).and_then(|()| file.sync_data()))
            };
            let syncers: Vec<_> = (0..500).map(sync).collect();
            syncers.into_iter().for_each(|syncer| syncer.join().unwrap().unwrap());
            assert_eq!(calls(), 1000);
            // An idle worker stays for some seconds, so this is the peak.
            let workers = traces_of_rings().iter().filter(|name| name.contains("iou-wrk")).count();
            assert!((1..=32).contains(&workers), "{workers} workers");
        });
    });
}

fn falls_back_without(system_call: libc::c_long) {
    alone_with_rings(|| {
        let expected = parity::theirs::contents();
        filter::refuse(system_call);
        let runtime = support::build(Runtime::builder().procs(2).io_uring(true));
        assert_eq!(runtime.run(parity::ours::contents), expected);
        assert_eq!(runtime.stats().io_uring_calls, None);
        wait_until(|| traces_of_rings().is_empty());
    });
}

#[test]
fn a_ring_that_cannot_be_made_leaves_system_calls() {
    falls_back_without(libc::SYS_io_uring_setup);
}

#[test]
fn a_ring_that_cannot_be_limited_leaves_system_calls() {
    falls_back_without(libc::SYS_io_uring_register);
}

#[test]
fn a_ring_that_cannot_be_entered_leaves_system_calls() {
    falls_back_without(libc::SYS_io_uring_enter);
}

#[test]
fn calls_that_are_waiting_when_the_kernel_starts_to_refuse_become_system_calls() {
    alone_with_rings(|| {
        let (dir, runtime, dam) = (Scratch::new(), runtime(2), Dam::new());
        runtime.run(|| {
            let writers = held_writes(&File::create(dir.join("file")).unwrap(), 200, &dam);
            // With no listener, the submission that is held fails, and so would any other.
            drop(dam);
            writers.into_iter().for_each(|writer| writer.join().unwrap().unwrap());
            assert_eq!(fs::read(dir.join("file")).unwrap(), pattern(200));
            assert_eq!(parity::ours::contents(), parity::theirs::contents());
            assert_eq!(calls(), 0);
        });
    });
}

#[test]
fn calls_that_the_kernel_starts_after_close_never_reach_the_next_file() {
    alone_with_rings(|| {
        let (dir, runtime, dam) = (Scratch::new(), runtime(2), Dam::new());
        runtime.run(|| {
            let file = File::create(dir.join("file")).unwrap();
            let writers = held_writes(&file, 200, &dam);
            file.close().unwrap();
            let next = File::create(dir.join("next")).unwrap();
            dam.open();
            writers.into_iter().for_each(|writer| assert!(is_closed(&writer.join().unwrap().unwrap_err())));
            assert_eq!(next.metadata().unwrap().len(), 0);
        });
    });
}

#[test]
fn a_dropped_runtime_leaves_nothing_behind() {
    alone_with_rings(|| {
        let use_one = |procs| {
            let runtime = runtime(procs);
            runtime.run(parity::ours::contents);
            assert!(traces_of_rings().iter().any(|name| name.contains("iou-wrk")));
        };
        let threads_before = threads();
        // Some descriptors are opened once, for the whole process.
        use_one(1);
        let descriptors_before = descriptors();
        PROCS.into_iter().for_each(use_one);
        assert_eq!(descriptors(), descriptors_before);
        // A thread that has been joined is listed for a moment longer.
        wait_until(|| traces_of_rings().is_empty() && threads() == threads_before);
    });
}

#[test]
fn a_drop_does_not_wait_for_a_call_and_the_position_passes_on_when_that_ends() {
    alone_with_rings(|| {
        let (dir, runtime, dam) = (Scratch::new(), runtime(2), Dam::new());
        let mut file = File::create(dir.join("file")).unwrap();
        let (mut first, second) = (file.clone(), file.clone());
        let submitted = runtime.go(move || first.write_all(b"abandoned, "));
        wait_until(|| dam.holds_a_submission());
        let queued = runtime.go(move || second.write_all_at(b"never", 100));
        settle(&runtime.handle());
        drop(runtime);
        assert!(submitted.join().is_err() && queued.join().is_err());
        assert!(!traces_of_rings().is_empty());
        dam.open();
        file.write_all(b"and then ours").unwrap();
        assert_eq!(file.stream_position().unwrap(), 24);
        wait_until(|| traces_of_rings().is_empty());
        assert_eq!(fs::read_to_string(dir.join("file")).unwrap(), "abandoned, and then ours");
    });
}

#[test]
fn the_only_thread_may_block_for_a_position_that_a_call_in_the_ring_has() {
    alone_with_rings(|| {
        let runtime = super::support::build(Runtime::builder().procs(1).max_threads(1));
        let (dir, dam) = (Scratch::new(), Dam::new());
        let file = File::create(dir.join("file")).unwrap();
        let (mut first, mut second) = (file.clone(), file.clone());
        let in_ring = runtime.go(move || first.write_all(b"first, "));
        wait_until(|| dam.holds_a_submission());
        let on_thread = runtime.go(move || gopark::blocking(|| second.write_all(b"second")));
        wait_until(|| runtime.stats().threads_without_proc == 1);
        dam.open();
        [in_ring, on_thread].into_iter().for_each(|writer| writer.join().unwrap().unwrap());
        assert_eq!(fs::read_to_string(dir.join("file")).unwrap(), "first, second");
    });
}
