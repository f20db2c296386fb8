//! The page that lists a folder.

use super::conditions;
use crate::{HeaderValue, Request, ResponseWriter, header};
use cap_std::fs::Dir;
use gopark_runtime::blocking;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Parks.
pub(super) fn serve(
    response: &mut ResponseWriter,
    request: &Request,
    folder: File,
    metadata: &Metadata,
    hides: impl Fn(&[u8]) -> bool,
) -> io::Result<()> {
    if conditions::answer(response, request, metadata.modified().ok())? {
        return Ok(());
    }
    let mut entries = blocking(|| {
        let entries = Dir::from_std_file(folder).entries()?;
        let describe = |entry: cap_std::fs::DirEntry| {
            (entry.file_name().into_vec(), entry.file_type().is_ok_and(|it| it.is_dir()))
        };
        entries.map(|entry| entry.map(describe)).collect::<io::Result<Vec<_>>>()
    })?;
    entries.sort_unstable();
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    response.write_all(b"<!doctype html>\n<meta name=\"viewport\" content=\"width=device-width\">\n<pre>\n")?;
    for (name, is_folder) in entries.iter().filter(|(name, _)| !hides(name)) {
        let (link, slash) = (percent_encode(name, ESCAPED), if *is_folder { "/" } else { "" });
        let text = html_escape::encode_quoted_attribute(&String::from_utf8_lossy(name)).into_owned();
        writeln!(response, "<a href=\"{link}{slash}\">{text}{slash}</a>")?;
    }
    response.write_all(b"</pre>\n")
}
