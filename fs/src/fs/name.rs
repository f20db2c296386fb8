//! What errors call a file.

use gopark_runtime::fd::explain;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The path that a [`File`](super::File) was opened by, or a description of one that has none.
#[derive(Clone)]
pub(super) enum Name {
    Path(Arc<Path>),
    Described(&'static str),
}

impl Name {
    #[cold]
    pub(super) fn explain(&self, operation: &str, error: io::Error) -> io::Error {
        match self {
            Name::Path(path) => failed(operation, &[path], error),
            Name::Described(description) => explain(format!("{operation} {description}"), error),
        }
    }
}

/// Puts the operation and its paths before `error`. They are quoted, since a path may be empty or hold a newline.
#[cold]
pub(super) fn failed(operation: &str, paths: &[&Path], error: io::Error) -> io::Error {
    explain(paths.iter().fold(operation.to_owned(), |text, path| format!("{text} {path:?}")), error)
}
