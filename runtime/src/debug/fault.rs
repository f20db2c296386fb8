//! The faults that the runtime can explain. This runs in a signal handler.

use super::frames::Frames;
use crate::sched::{self, Goroutine};
use crate::sys::{self, RawStderr};
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{process, thread};

/// Aborts with a report if the fault at `address` is a goroutine's overflow or stale thread-local.
pub(crate) fn explain_fault(address: usize) {
    sched::with_current_g(|g| {
        let Some(g) = g else { return };
        let bottom = g.stack().start;
        if (bottom.saturating_sub(sys::page_size())..bottom).contains(&address) {
            report_overflow(g);
        } else if sys::is_quarantined(address) {
            report_stale_thread_local(g);
        }
    });
}

/// Returns to the first caller only. Goroutines that run the same code fault together, and would mix their reports.
fn be_the_one_to_report() {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    while IS_TAKEN.swap(true, Relaxed) {
        thread::sleep(Duration::from_secs(1));
    }
}

/// It may have overflowed inside the allocator, so nothing here allocates or locks.
fn report_overflow(g: &Goroutine) -> ! {
    be_the_one_to_report();
    let _ = writeln!(
        RawStderr,
        "gopark: fatal error: stack overflow in {}\n\
         Its stack is {} KiB, and stacks do not grow. Unless it recurses without end, raise the size with\n\
         `GoBuilder::stack_size` for this goroutine, or `Runtime::builder().stack_size` for all.",
        g.identity(),
        g.stack_size() >> 10,
    );
    process::abort()
}

/// The allocator's own thread-locals are never stale, so this was not inside it, and may allocate.
fn report_stale_thread_local(g: &Goroutine) -> ! {
    be_the_one_to_report();
    let _ = writeln!(
        RawStderr,
        "gopark: fatal error: a thread-local was used after its goroutine moved to another thread\n\
         It was {}.\n\
         A borrow of the thread-local, or its address, was kept across a call that parks. Use it inside an\n\
         `#[inline(never)]` function that does not park, or use `goroutine_local!` or `lock_os_thread`.\n\
         The use was at:",
        g.identity(),
    );
    let _ = RawStderr.write_all(Frames::capture(&g.stack()).to_string().as_bytes());
    process::abort()
}
