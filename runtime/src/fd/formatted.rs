//! `write!` to something that goroutines share.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

/// A `write_fmt` that makes one write. std's makes one for each piece, and other writers get in between.
pub fn write_formatted(to: &mut impl Write, arguments: fmt::Arguments<'_>) -> io::Result<()> {
    let mut text = String::new();
    text.write_fmt(arguments).map_err(io::Error::other)?;
    to.write_all(text.as_bytes())
}
