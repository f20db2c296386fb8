//! Backtraces: taken as bare addresses, which is cheap, and given names only when they are shown.

use std::ffi::c_void;
use std::fmt::{self, Write};
use std::path::Path;

/// A deeper stack is cut, so that endless recursion stays readable.
const MOST_FRAMES: usize = 100;

/// Frames of the switch and of catching panics, which every goroutine has and nobody is looking for.
const PLUMBING: [&str; 16] = [
    "backtrace::",
    "corosensei::",
    "signal_hook_registry::",
    "stack_call_trampoline",
    "stack_init_trampoline",
    "gopark_runtime::debug::",
    "gopark_runtime::goroutine::panic::",
    "gopark_runtime::observe::",
    "gopark_runtime::sched::",
    "gopark_runtime::sys::",
    "gopark_runtime::wait::",
    "gopark_runtime::goroutine::join::spawn",
    "core::ops::function::",
    "core::panic::unwind_safe::",
    "std::panic",
    "__rust_try",
];

/// The same by their files, since under `debug = "line-tables-only"` an optimised build's names have no paths.
const PLUMBING_FILES: [&str; 7] = [
    "/backtrace-0.",
    "/corosensei-0.",
    "/signal-hook-registry-",
    "/core/src/ops/function.rs",
    "/core/src/panic/",
    "/std/src/panic",
    "/alloc/src/boxed.rs",
];
const OUR_PLUMBING_FILES: [&str; 6] = ["debug/", "goroutine/panic.rs", "observe/", "sched/", "sys/", "wait/"];

/// Return addresses, from the deepest call outwards.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Frames(pub(super) Vec<usize>);

impl Frames {
    /// The frames of the caller's backtrace that lie on `stack`.
    pub(super) fn capture(stack: &std::ops::Range<usize>) -> Frames {
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            let is_on_stack = stack.contains(&frame.sp().addr());
            if is_on_stack {
                frames.push(frame.ip().addr());
            }
            (is_on_stack || frames.is_empty()) && frames.len() <= MOST_FRAMES
        });
        Frames(frames)
    }
}

impl fmt::Display for Frames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for &address in self.0.iter().take(MOST_FRAMES) {
            let mut is_known = false;
            backtrace::resolve(address as *mut c_void, |symbol| {
                let Some(name) = symbol.name().map(|name| format!("{name:#}")) else { return };
                is_known = true;
                // Such a name has its generic arguments instead, which can run to hundreds of characters.
                let name = name
                    .split_once('<')
                    .map(|(bare, _)| bare)
                    .filter(|bare| !bare.is_empty() && !bare.contains(':'))
                    .unwrap_or(&name);
                if !is_plumbing(name) && !symbol.filename().is_some_and(is_plumbing_file) {
                    let place = symbol.filename().zip(symbol.lineno());
                    let place = place.map(|(file, line)| format!("\n        at {}:{line}", file.display()));
                    let _ = writeln!(text, "    {name}{}", place.unwrap_or_default());
                }
            });
            if !is_known {
                writeln!(text, "    {address:#x}")?;
            }
        }
        if self.0.len() > MOST_FRAMES {
            text.push_str("    ...\n");
        }
        f.write_str(&text)
    }
}

fn is_plumbing(name: &str) -> bool {
    let path = name.trim_start_matches('<');
    PLUMBING.iter().any(|prefix| path.starts_with(prefix) || name.contains(&format!(" as {prefix}")))
}

fn is_plumbing_file(file: &Path) -> bool {
    let file = file.to_string_lossy();
    let ours = file.split_once(file!().trim_end_matches("debug/frames.rs")).map_or("", |(_, rest)| rest);
    PLUMBING_FILES.iter().any(|part| file.contains(part))
        || OUR_PLUMBING_FILES.iter().any(|start| ours.starts_with(start))
}
