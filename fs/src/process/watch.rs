//! Ending a child when its context ends: first a signal that asks, and after a grace period `SIGKILL`.

use super::running::Process;
use crate::signal::Signal;
use gopark_runtime::context::{Cancel, Context, OnDone};
use gopark_runtime::{Handle, time};
use std::sync::Arc;
use std::time::Duration;

/// How a context ends a child.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub(super) signal: Signal,
    pub(super) grace: Duration,
}

impl Default for Manner {
    fn default() -> Manner {
        Manner { signal: Signal::Terminate, grace: Duration::from_secs(5) }
    }
}

/// Ties a child to a context until it is dropped. It has no goroutine before the context ends.
#[derive(Debug)]
pub(super) struct Watch {
    /// It ends once `SIGKILL` has been sent.
    pub(super) killed: Context,
    _on_done: OnDone,
    _watching: Cancel,
}

impl Watch {
    /// `runtime` is one that outlasts the child.
    pub(super) fn new(process: Arc<Process>, context: &Context, manner: Manner, runtime: Handle) -> Watch {
        let (killed, on_kill) = Context::background().with_cancel();
        let (watching, _watching) = Context::background().with_cancel();
        let grace = if manner.signal == Signal::Kill { Duration::ZERO } else { manner.grace };
        let _on_done = context.on_done(move || {
            process.cancel(manner.signal);
            if time::now().checked_add(grace).is_none() {
                return on_kill.detach();
            }
            runtime.go(move || {
                // The rest of a group has its full time, though its leader has been waited for.
                if process.leads_group {
                    time::sleep(grace)
                } else {
                    _ = watching.sleep(grace)
                }
                process.cancel(Signal::Kill);
                on_kill.cancel();
            });
        });
        Watch { killed, _on_done, _watching }
    }
}
