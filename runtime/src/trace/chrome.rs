//! Chrome's JSON, which Perfetto opens.

use super::event::Record;
use super::log::Snapshot;
use nojson::{DisplayJson, array, object};
use std::io::{self, Write};

pub(super) fn write(trace: &Snapshot, out: &mut impl Write) -> io::Result<()> {
    let other = object(|f| {
        f.member("procs", trace.procs)?;
        f.member("seed", trace.seed)?;
        f.member("dropped", trace.dropped)?;
        f.member("earlier", &trace.earlier)
    });
    let file = object(|f| {
        f.member("traceEvents", array(|f| f.elements(trace.events.iter().map(instant))))?;
        f.member("otherData", &other)
    });
    write!(out, "{file}")
}

fn instant(record: &Record) -> impl DisplayJson {
    object(move |f| {
        f.members([("ph", "i"), ("cat", "sched"), ("name", record.event.kind())])?;
        f.members([("pid", 1), ("tid", 1)])?;
        f.member("ts", record.time as f64 / 1e3)?;
        f.member("args", record)
    })
}
