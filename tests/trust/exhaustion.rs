//! Running out of threads, descriptors and address space, and being interrupted by signals.

use crate::support::child::{endings, ends_with, runtime};
use crate::support::process::{self, allow_address_space};
use crate::support::{self, settle, wait_until};
use gopark::net::{TcpListener, TcpStream};
use gopark::time::{self, Duration, Instant};
use gopark::{Chan, Runtime, blocking, go};
use std::io::{self, Read, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::{fs, iter, mem, ptr, thread};

#[test]
fn the_thread_cap_holds_and_all_work_ends() {
    ends_with(0, &[], || {
        let runtime = support::build(Runtime::builder().max_threads(6));
        let nap = || thread::sleep(Duration::from_millis(15));
        let start = |number| runtime.go(move || (if number % 2 == 0 { blocking(nap) } else { nap() }, number).1);
        let all: Vec<_> = (0..60).map(start).collect();
        assert!(all.into_iter().map(|goroutine| goroutine.join().unwrap()).eq(0..60));
        // The other two are sysmon and this one.
        let harness = usize::from(!cfg!(target_os = "linux"));
        assert!(runtime.stats().threads <= 6 && process::threads() <= 6 + 2 + harness);
        assert!(runtime.stats().threads > 1);
    });
}

#[test]
fn with_no_descriptors_calls_fail_and_service_resumes() {
    ends_with(0, &[], || {
        runtime().run(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let mut early = TcpStream::connect(address).unwrap();
            process::set_open_file_limits(64, process::open_file_limits().1);
            let hoard: Vec<_> = iter::from_fn(|| blocking(|| fs::File::open("/dev/null")).ok()).collect();

            // sysmon may have had a descriptor for a moment, so one call may yet succeed.
            let mut late = Vec::new();
            let refusal = iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").map(|extra| late.push(extra)));
            assert!({ refusal }.find_map(Result::err).unwrap().to_string().ends_with("(os error 24)"));
            // A goroutine that blocks its thread is still rescued, though sysmon cannot open `/proc`.
            let barrier = Arc::new(Barrier::new(10));
            let all: Vec<_> = iter::repeat_n(barrier, 10).map(|barrier| go(move || barrier.wait())).collect();
            all.into_iter().for_each(|goroutine| _ = goroutine.join().unwrap());

            drop(hoard);
            early.write_all(b"x").unwrap();
            listener.accept().unwrap().0.read_exact(&mut [0]).unwrap();
            TcpStream::connect(address).unwrap();
        })
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems may drop a connection that they cannot accept")]
fn with_no_descriptors_building_and_accepting_fail_and_lose_nothing() {
    ends_with(0, &[], || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(b"x").unwrap();
        let (runtime, (soft, hard)) = (runtime(), process::open_file_limits());

        process::set_open_file_limits(0, hard);
        let builder = Runtime::builder().raise_open_file_limit(false);
        assert_eq!(builder.build_thread_per_goroutine().unwrap_err().raw_os_error(), Some(libc::EMFILE));
        assert_eq!(runtime.run(|| listener.accept()).unwrap_err().raw_os_error(), Some(libc::EMFILE));

        process::set_open_file_limits(soft, hard);
        runtime.run(|| listener.accept().unwrap().0.read_exact(&mut [0]).unwrap());
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn with_no_address_space_goroutines_wait_for_stacks_and_the_heap_still_grows() {
    let exhaust = || {
        let (runtime, gate) = (support::build(Runtime::builder().stack_size(1 << 20)), Chan::<()>::new(0));
        // Each thread's heap reserves address space too, so have them all start first.
        let barrier = Arc::new(Barrier::new(10));
        let all: Vec<_> = iter::repeat_n(barrier, 10).map(|barrier| runtime.go(move || barrier.wait())).collect();
        all.into_iter().for_each(|goroutine| _ = goroutine.join().unwrap());
        allow_address_space(Some(256 << 20));

        let all: Vec<_> = iter::repeat_n(gate.receiver(), 1000).map(|gate| runtime.go(move || gate.recv())).collect();
        settle(&runtime.handle());
        assert!(runtime.stats().stacks < 300);
        assert!(Vec::<u8>::new().try_reserve(1 << 20).is_ok());
        gate.close();
        all.into_iter().for_each(|goroutine| assert_eq!(goroutine.join().unwrap(), None));

        allow_address_space(None);
        let gate = Chan::<()>::new(0);
        iter::repeat_n(gate.receiver(), 1000).for_each(|gate| drop(runtime.go(move || gate.recv())));
        wait_until(|| runtime.stats().stacks >= 1000);
    };
    for ending in endings(&[], exhaust) {
        ending.expect(0, &["gopark: new goroutines are waiting for stacks: address space has run out", "ulimit -v"]);
        assert_eq!(ending.text.lines().count(), 1, "{}", ending.text);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn with_no_room_for_a_thread_work_waits_and_then_goes_on() {
    ends_with(0, &[], || {
        let (runtime, barrier) = (runtime(), Arc::new(Barrier::new(20)));
        let arrived = Arc::new(AtomicUsize::new(0));
        runtime.go(|| ()).join().unwrap();
        // Too little for the stack that an M handles signals on.
        allow_address_space(Some(128 << 10));
        let start = |(barrier, arrived): (Arc<Barrier>, Arc<AtomicUsize>)| {
            runtime.go(move || (arrived.fetch_add(1, SeqCst), barrier.wait()))
        };
        let all: Vec<_> = iter::repeat_n((barrier, arrived.clone()), 20).map(start).collect();
        wait_until(|| arrived.load(SeqCst) > 0);
        // Long enough for several attempts at a thread.
        thread::sleep(Duration::from_millis(50));
        assert!(arrived.load(SeqCst) < 20);
        allow_address_space(None);
        all.into_iter().for_each(|goroutine| _ = goroutine.join().unwrap());
    });
}

/// Takes all but about `spare` of the mappings that the process may have, until the result is called.
#[cfg(target_os = "linux")]
fn hoard_mappings(spare: usize) -> impl FnOnce() {
    // SAFETY: the calls change only a new mapping, which nothing else uses.
    unsafe {
        let (page, limit) = (libc::sysconf(libc::_SC_PAGESIZE) as usize, process::mapping_limit());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let hoard = libc::mmap(ptr::null_mut(), (limit + 2) * page, libc::PROT_NONE, flags, -1, 0);
        let split = |&nth: &usize| libc::mprotect(hoard.add(nth * page), page, libc::PROT_READ) == 0;
        assert!((1..limit).step_by(2).take_while(split).count() < limit / 2);
        libc::munmap(hoard, spare * page);
        move || _ = libc::munmap(hoard.add(spare * page), (limit + 2 - spare) * page)
    }
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_mappings_for_threads_work_waits_and_one_message_names_the_limit() {
    let exhaust = || {
        let (runtime, gate) = (Runtime::thread_per_goroutine().unwrap(), Chan::<()>::new(0));
        runtime.run(|| {
            let give_back = hoard_mappings(300);
            let all: Vec<_> = iter::repeat_n(gate.receiver(), 200).map(|gate| go(move || gate.recv())).collect();
            // Every thread is soon kept by a parked goroutine, and yet this one goes on being woken.
            let stats = || gopark::Handle::current().unwrap().stats();
            wait_until(|| matches!(stats(), now if now.global_queue + now.local_queues == 0));
            (0..20).for_each(|_| time::sleep(Duration::from_millis(5)));
            assert!(stats().threads < 200);
            gate.close();
            all.into_iter().for_each(|goroutine| assert_eq!(goroutine.join().unwrap(), None));
            give_back();
        });
    };
    for ending in endings(&[], exhaust) {
        ending.expect(0, &["gopark: goroutines are waiting for threads: ", "vm.max_map_count"]);
        assert_eq!(ending.text.lines().count(), 1, "{}", ending.text);
    }
}

static INTERRUPTIONS: AtomicUsize = AtomicUsize::new(0);

/// Sends each thread a signal whose handler does not ask for system calls to be restarted.
fn interrupt_every_thread() {
    extern "C" fn count(_: i32) {
        INTERRUPTIONS.fetch_add(1, SeqCst);
    }
    // SAFETY: all zeros is a valid `sigaction`, the handler only counts, and `tgkill` takes numbers.
    unsafe {
        let action = libc::sigaction { sa_sigaction: count as *const () as usize, ..mem::zeroed() };
        libc::sigaction(libc::SIGUSR2, &action, ptr::null_mut());
        #[cfg(target_os = "linux")]
        for entry in fs::read_dir("/proc/self/task").unwrap() {
            let thread: i32 = entry.unwrap().file_name().to_str().unwrap().parse().unwrap();
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR2);
        }
    }
}

fn converse_and_sleep() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let echo = thread::spawn(move || listener.accept().and_then(|(conn, _)| io::copy(&mut &conn, &mut &conn)));
    let (mut conn, mut round) = (TcpStream::connect(address).unwrap(), 0u32);
    while round < 30 || INTERRUPTIONS.load(SeqCst) < 1000 {
        // Not `write_all` and `read_exact`, which would hide an `Interrupted`.
        let mut reply = [0];
        assert_eq!((conn.write(&[round as u8]).unwrap(), conn.read(&mut reply).unwrap()), (1, 1));
        assert_eq!(reply, [round as u8]);
        let (start, pause) = (Instant::now(), Duration::from_millis(1));
        time::sleep(pause);
        assert!(Chan::<()>::new(0).recv_timeout(pause).is_err() && start.elapsed() >= 2 * pause);
        round += 1;
    }
    drop(conn);
    assert_eq!(blocking(|| echo.join()).unwrap().unwrap(), u64::from(round));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn signals_that_interrupt_system_calls_change_nothing() {
    ends_with(0, &[], || {
        thread::spawn(|| {
            loop {
                interrupt_every_thread();
                thread::sleep(Duration::from_micros(200));
            }
        });
        runtime().run(converse_and_sleep);
        converse_and_sleep();
    });
}
