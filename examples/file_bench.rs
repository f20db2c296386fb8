//! File calls from 1,000 goroutines, as system calls and through io_uring: their time and their threads.
//!
//! `cargo run --release --features io-uring --example file_bench [FOLDER]`
//!
//! It needs 1 GiB in `FOLDER`, which is the temporary one unless given. Each run has a new runtime.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    let Err(error) = linux::print_table() else { return std::process::ExitCode::SUCCESS };
    eprintln!("file_bench: {error}");
    std::process::ExitCode::FAILURE
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("only Linux has io_uring")
}

#[cfg(target_os = "linux")]
mod linux {
    use gopark::fs::File;
    use gopark::{Runtime, scope};
    use std::io::{self, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{FileExt, OpenOptionsExt};
    use std::path::PathBuf;
    use std::time::{Duration, Instant};
    use std::{env, fs, process};

    const GOROUTINES: usize = 1000;
    const BLOCK: usize = 4096;
    const BLOCKS: usize = 1 << 18;
    const RUNS: usize = 5;

    /// `O_DIRECT` needs it aligned.
    #[repr(align(4096))]
    struct Block([u8; BLOCK]);

    struct Workload {
        name: &'static str,
        calls_each: usize,
        is_cached: bool,
        is_direct: bool,
        call: fn(&File, &mut Block, usize) -> io::Result<()>,
    }

    const WORKLOADS: [Workload; 5] = [
        Workload { name: "cached read", calls_each: 250, is_cached: true, is_direct: false, call: read },
        Workload { name: "cached write", calls_each: 50, is_cached: true, is_direct: false, call: write },
        Workload { name: "write and sync", calls_each: 5, is_cached: true, is_direct: false, call: write_and_sync },
        Workload { name: "uncached read", calls_each: 20, is_cached: false, is_direct: false, call: read },
        Workload { name: "O_DIRECT read", calls_each: 20, is_cached: false, is_direct: true, call: read },
    ];

    /// Each block starts with its own number.
    fn read(file: &File, block: &mut Block, number: usize) -> io::Result<()> {
        file.read_exact_at(&mut block.0, (number * BLOCK) as u64)?;
        block.0.starts_with(&number.to_ne_bytes()).then_some(()).ok_or_else(|| io::Error::other("a wrong block"))
    }

    fn write(file: &File, block: &mut Block, number: usize) -> io::Result<()> {
        block.0[..size_of::<usize>()].copy_from_slice(&number.to_ne_bytes());
        file.write_all_at(&block.0, (number * BLOCK) as u64)
    }

    fn write_and_sync(file: &File, block: &mut Block, number: usize) -> io::Result<()> {
        write(file, block, number).and_then(|()| file.sync_data())
    }

    pub fn print_table() -> io::Result<()> {
        let folder = env::args_os().nth(1).map_or_else(env::temp_dir, PathBuf::from);
        let data = unnamed_file(folder.join(format!("file_bench-{}", process::id())))
            .map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
        println!("{:<15} {:<13} {:>9} {:>17} {:>13}", "", "", "time each", "range", "peak threads");
        for workload in &WORKLOADS {
            let mut runs = [Vec::new(), Vec::new()];
            for run in 0..2 * RUNS {
                runs[run % 2].push(measure(workload, &data, run % 2 == 1)?);
            }
            for (path, mut runs) in ["system calls", "io_uring"].into_iter().zip(runs) {
                runs.sort();
                let each = |run: usize| runs[run].0.as_secs_f64() * 1e6 / (GOROUTINES * workload.calls_each) as f64;
                let range = format!("{:.2} to {:.2}", each(0), each(RUNS - 1));
                let threads = runs.iter().map(|run| run.1).max().unwrap_or(0);
                println!("{:<15} {path:<13} {:>6.2} µs {range:>17} {threads:>13}", workload.name, each(RUNS / 2));
            }
        }
        Ok(())
    }

    /// Writes all the blocks to a file that has lost its name, so that nothing is left however this ends.
    fn unnamed_file(path: PathBuf) -> io::Result<fs::File> {
        let mut file = fs::File::create_new(&path)?;
        fs::remove_file(path)?;
        let mut block = [1; BLOCK];
        for number in 0..BLOCKS {
            block[..size_of::<usize>()].copy_from_slice(&number.to_ne_bytes());
            file.write_all(&block)?;
        }
        Ok(file)
    }

    /// The time of one run, and the most threads that the process had, the kernel's workers included.
    fn measure(workload: &Workload, data: &fs::File, io_uring: bool) -> io::Result<(Duration, usize)> {
        data.sync_data()?;
        let flags = if workload.is_direct { libc::O_DIRECT } else { 0 };
        let path = format!("/proc/self/fd/{}", data.as_raw_fd());
        if workload.is_cached {
            io::copy(&mut fs::File::open(&path)?, &mut io::sink())?;
        } else {
            nix::fcntl::posix_fadvise(data, 0, 0, nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        }
        let file = &File::options().read(true).write(true).custom_flags(flags).open(path)?;
        let runtime = Runtime::builder().io_uring(io_uring).build()?;
        if io_uring && runtime.stats().io_uring_calls.is_none() {
            return Err(io::Error::other("this system refuses io_uring"));
        }
        let make_calls = |goroutine: usize| {
            let mut block = Box::new(Block([1; BLOCK]));
            // An odd stride visits no block twice, and a long one gives the kernel nothing to read ahead.
            let mut numbers = (0..workload.calls_each).map(|call| (call * GOROUTINES + goroutine) * 162_013 % BLOCKS);
            numbers.try_for_each(|number| (workload.call)(file, &mut block, number))
        };
        let start = Instant::now();
        runtime.run(|| {
            scope(|s| {
                let all: Vec<_> = (0..GOROUTINES).map(|goroutine| s.go(move || make_calls(goroutine))).collect();
                all.into_iter().try_for_each(|goroutine| goroutine.join().expect("no panic"))
            })
        })?;
        // An M lasts as long as its runtime and an idle worker for seconds, so the last count is the peak.
        Ok((start.elapsed(), fs::read_dir("/proc/self/task")?.count()))
    }
}
