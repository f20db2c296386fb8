//! Traces as data: the events, the buffer that holds them, and the two kinds of file.
//!
//! Nothing here knows the scheduler, which records through `sched::tracer`.

mod chrome;
mod event;
mod file;
mod json;
mod log;
mod page;

pub(crate) use event::{Actor, Cause, Event, Fault, MState, Queue, SlotState, Source, Why};
pub(crate) use file::TraceFile;
pub(crate) use log::Log;
