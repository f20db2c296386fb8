//! The self-contained page: the files in `page/`, with the trace between them as JSON.

use super::log::Snapshot;
use nojson::object;
use std::io::{self, Write};

const BEFORE_TRACE: &str = concat!(
    include_str!("page/head.html"),
    "<style>\n",
    include_str!("page/layout.css"),
    include_str!("page/board.css"),
    include_str!("page/controls.css"),
    "</style>\n",
    include_str!("page/body.html"),
    "<script id=\"trace\" type=\"application/json\">",
);

const AFTER_TRACE: &str = concat!(
    "</script>\n<script>\n\"use strict\";\n",
    // What happened.
    include_str!("page/numbers.js"),
    include_str!("page/state.js"),
    include_str!("page/replay.js"),
    include_str!("page/sentences.js"),
    include_str!("page/lanes.js"),
    // How it is drawn.
    include_str!("page/dom.js"),
    include_str!("page/chips.js"),
    include_str!("page/wells.js"),
    include_str!("page/story.js"),
    include_str!("page/queues.js"),
    include_str!("page/threads.js"),
    include_str!("page/polldesc.js"),
    include_str!("page/viewport.js"),
    include_str!("page/timeline.js"),
    // What the reader can do.
    include_str!("page/player.js"),
    include_str!("page/search.js"),
    include_str!("page/address.js"),
    include_str!("page/gestures.js"),
    include_str!("page/controls.js"),
    include_str!("page/main.js"),
    "</script>\n",
);

pub(super) fn write(trace: &Snapshot, out: &mut impl Write) -> io::Result<()> {
    let json = object(|f| {
        f.member("procs", trace.procs)?;
        // As text, since JavaScript would round a number above 2^53.
        f.member("seed", trace.seed.map(|seed| seed.to_string()))?;
        f.member("dropped", trace.dropped)?;
        f.member("earlier", &trace.earlier)?;
        f.member("events", &trace.events)
    });
    out.write_all(BEFORE_TRACE.as_bytes())?;
    write!(InScript(out), "{json}")?;
    out.write_all(AFTER_TRACE.as_bytes())
}

/// Writes JSON inside a `<script>`, where only `<` means anything to HTML. JSON has that only in strings,
/// and there it may be escaped.
struct InScript<'a, W>(&'a mut W);

impl<W: Write> Write for InScript<'_, W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        match json.iter().position(|&byte| byte == b'<') {
            Some(0) => self.0.write_all(br"\u003c").map(|()| 1),
            plain => self.0.write(&json[..plain.unwrap_or(json.len())]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
