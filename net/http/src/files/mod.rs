//! Serving a folder. `cap-std` opens what is in it, and lets no path or link lead out.

mod conditions;
mod content;
mod listing;
mod ranges;

pub use content::serve_content;

use crate::handler::with_query_of;
use crate::{Handler, HeaderMap, Request, RequestExt, ResponseWriter, StatusCode, header, normal};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use gopark_runtime::blocking;
use percent_encoding::percent_decode_str;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const INDEX: &str = "index.html";

/// A handler that serves the files in the folder `root`, with ranges, conditional requests, index pages and listings.
///
/// No path and no symbolic link leads out of `root`. Names that start with one dot, such as `.git` and `.env`, are neither
/// served nor listed, except `.well-known`. Files are sent with `sendfile` where that can be done, so replace one by
/// renaming another over it.
///
/// ```
/// use gopark::http::{Mux, file_server, strip_prefix};
///
/// Mux::new().handle("GET /static/", strip_prefix("/static", file_server("public")));
/// ```
#[doc(alias = "FileServer")]
pub fn file_server(root: impl AsRef<Path>) -> FileServer {
    FileServer { root: root.as_ref().into(), has_listings: true, shows_dot_files: false }
}

/// What [`file_server`] gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct FileServer {
    root: PathBuf,
    has_listings: bool,
    shows_dot_files: bool,
}

impl FileServer {
    /// Whether a folder with no `index.html` is listed, as it is by default. If not, it gets a 404.
    pub fn listings(self, has_listings: bool) -> FileServer {
        FileServer { has_listings, ..self }
    }

    /// Whether names that start with a dot are served and listed. By default they are not.
    pub fn dot_files(self, shows_dot_files: bool) -> FileServer {
        FileServer { shows_dot_files, ..self }
    }

    fn hides(&self, name: &[u8]) -> bool {
        !self.shows_dot_files && matches!(name, [b'.', next, ..] if *next != b'.') && name != b".well-known"
    }

    /// The file that `path` names, below the root. An escaped slash names none: middleware did not see a folder there.
    fn locate(&self, path: &str) -> Option<PathBuf> {
        let names =
            path.split('/').filter(|name| !name.is_empty()).map(|name| Vec::from_iter(percent_decode_str(name)));
        names.into_iter().try_fold(PathBuf::from("."), |located, name| {
            let is_name = name != b".." && !name.contains(&b'/') && !name.contains(&0) && !self.hides(&name);
            is_name.then(|| located.join(OsStr::from_bytes(&name)))
        })
    }

    /// Parks.
    fn open(&self, path: &Path) -> io::Result<(File, Metadata)> {
        blocking(|| {
            let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
            let open = |path: &Path| root.open_with(path, OpenOptions::new().read(true).custom_flags(WITHOUT_WAITING));
            let file = open(path).or_else(|error| match error.raw_os_error() {
                Some(_) => Err(error),
                // A link is absolute, or leaves the root. Where it comes back in, that place is opened as any other.
                None => match fs::canonicalize(self.root.join(path))
                    .unwrap_or_default()
                    .strip_prefix(fs::canonicalize(&self.root)?)
                {
                    Ok(inside) => open(&Path::new(".").join(inside)),
                    Err(_) => Err(ErrorKind::PermissionDenied.into()),
                },
            })?;
            with_metadata(file.into_std())
        })
    }

    fn answer(&self, response: &mut ResponseWriter, request: &Request) -> io::Result<()> {
        let path = request.uri().path();
        if path.contains("//") {
            return normal::redirect_to_clean(response, request, path);
        }
        let Some(located) = self.locate(path) else { return refuse(response, ErrorKind::NotFound.into()) };
        if path.strip_suffix(INDEX).is_some_and(|folder| folder.ends_with('/')) {
            return redirect(response, request, "./");
        }
        let (file, metadata) = match self.open(&located) {
            Ok(opened) => opened,
            Err(error) => return refuse(response, error),
        };
        // Links are relative to the path that the client asked for, which may have had a prefix.
        let asked = normal::path(if path == "/" { request.received_uri().path() } else { path });
        let name = asked.trim_end_matches('/').rsplit('/').next().unwrap_or_default().replace(':', "%3A");
        match (metadata.is_dir(), asked.ends_with('/')) {
            (false, false) => content::serve_opened(response, request, &located, file, &metadata),
            (false, true) => redirect(response, request, &format!("../{name}")),
            (true, false) => redirect(response, request, &format!("{name}/")),
            (true, true) => match self.open(&located.join(INDEX)) {
                Ok((index, metadata)) if metadata.is_file() => {
                    content::serve_opened(response, request, Path::new(INDEX), index, &metadata)
                }
                // A listing would show what the index is there to hide.
                Err(error) if error.kind() != ErrorKind::NotFound => refuse(response, error),
                _ if self.has_listings => listing::serve(response, request, file, &metadata, |name| self.hides(name)),
                _ => refuse(response, ErrorKind::NotFound.into()),
            },
        }
    }
}

impl Handler for FileServer {
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        response.call(request, |response, request| self.answer(response, request))
    }
}

/// Answers with the file at `path`, as [`file_server`] would, or with a 404 or a 403. Parks.
///
/// The path is used as it is. For one that comes from the request, use `file_server`.
#[doc(alias = "ServeFile")]
pub fn serve_file(response: &mut ResponseWriter, request: &Request, path: impl AsRef<Path>) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = path.as_ref();
    match blocking(|| File::options().read(true).custom_flags(WITHOUT_WAITING).open(path).and_then(with_metadata)) {
        Ok((file, metadata)) if metadata.is_file() => content::serve_opened(response, request, path, file, &metadata),
        Ok(_) => refuse(response, ErrorKind::NotFound.into()),
        Err(error) => refuse(response, error),
    }
}

/// Opening a named pipe would wait for a writer.
const WITHOUT_WAITING: i32 = libc::O_NONBLOCK | libc::O_NOCTTY;

/// Only regular files and folders are served.
fn with_metadata(file: File) -> io::Result<(File, Metadata)> {
    let metadata = file.metadata()?;
    if metadata.is_file() || metadata.is_dir() { Ok((file, metadata)) } else { Err(ErrorKind::NotFound.into()) }
}

/// These are meant for the file, and a cache must not take an error for it.
fn remove_caching(headers: &mut HeaderMap) {
    [header::CACHE_CONTROL, header::ETAG, header::LAST_MODIFIED]
        .into_iter()
        .for_each(|name| drop(headers.remove(name)));
}

fn refuse(response: &mut ResponseWriter, error: io::Error) -> io::Result<()> {
    remove_caching(response.headers_mut());
    match (error.kind(), error.raw_os_error()) {
        (_, Some(libc::EACCES | libc::EPERM)) => response.error(StatusCode::FORBIDDEN, "403 forbidden"),
        (
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename | ErrorKind::PermissionDenied,
            _,
        )
        | (_, Some(libc::ELOOP | libc::ENXIO)) => response.error(StatusCode::NOT_FOUND, "404 page not found"),
        _ => Err(error),
    }
}

fn redirect(response: &mut ResponseWriter, request: &Request, relative: &str) -> io::Result<()> {
    response.redirect(StatusCode::MOVED_PERMANENTLY, &with_query_of(request.uri(), relative))
}
