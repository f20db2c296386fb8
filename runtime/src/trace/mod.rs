//! Traces as data: the events, the buffer that holds them, and the two kinds of file.
//!
//! Nothing here knows the scheduler, which records through a [`Tracer`].

mod chrome;
mod event;
mod file;
mod json;
mod log;
mod page;
mod tracer;

pub(crate) use event::{Actor, Cause, Event, Fault, MState, Queue, SlotState, Source, Why};
use file::TraceFile;
use log::Log;
pub(crate) use tracer::{Trace, Tracer};
