//! The file that a trace goes to.

use super::log::Snapshot;
use super::{chrome, page};
use crate::config::invalid;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The files of the runtimes that are being traced.
static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
enum Format {
    Chrome,
    Page,
}

pub(crate) struct TraceFile {
    path: PathBuf,
    format: Format,
}

impl TraceFile {
    /// Checks that `wanted` can be written. What it holds stays until there is a trace to replace it.
    /// If another runtime has it, this one gets `NAME.2.EXTENSION`, and so on.
    pub(crate) fn reserve(wanted: &Path) -> io::Result<TraceFile> {
        let extension = wanted.extension().unwrap_or_default().to_string_lossy();
        let format = match extension.to_ascii_lowercase().as_str() {
            "json" => Format::Chrome,
            "html" => Format::Page,
            _ => return Err(invalid(format!("the trace file is {wanted:?}, but its name must end in .json or .html"))),
        };
        // The program may change its directory before the file is written.
        let first = path::absolute(wanted).map_err(|error| cannot_write(wanted, &error))?;
        let (mut in_use, mut path, mut number) = (in_use(), first.clone(), 1);
        while in_use.contains(&path) {
            number += 1;
            path = first.with_extension(format!("{number}.{extension}"));
        }
        File::options().append(true).create(true).open(&path).map_err(|error| cannot_write(&path, &error))?;
        in_use.push(path.clone());
        Ok(TraceFile { path, format })
    }

    pub(crate) fn write(&self, trace: &Snapshot) -> io::Result<&Path> {
        let written = File::create(&self.path).map(BufWriter::new).and_then(|mut out| {
            match self.format {
                Format::Chrome => chrome::write(trace, &mut out)?,
                Format::Page => page::write(trace, &mut out)?,
            }
            out.flush()
        });
        written.map(|()| &*self.path).map_err(|error| cannot_write(&self.path, &error))
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        in_use().retain(|path| *path != self.path);
    }
}

fn in_use() -> MutexGuard<'static, Vec<PathBuf>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write the trace file {path:?}: {error}"))
}
