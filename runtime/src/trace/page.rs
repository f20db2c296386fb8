//! The self-contained page.

use super::log::Snapshot;
use std::io::{self, Write};

pub(super) fn write(trace: &Snapshot, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<!doctype html><title>gopark trace</title><p>{} events", trace.events.len())
}
