//! Opening files and making pipes.

use super::File;
use super::descriptor::Kind;
use super::name::{Name, failed};
use crate::sys;
use gopark_runtime::blocking;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{fs, io};

/// How to open a file, as [`std::fs::OpenOptions`]. It implements [`OpenOptionsExt`].
///
/// ```no_run
/// use gopark::fs::OpenOptions;
/// use std::os::unix::fs::OpenOptionsExt;
///
/// let log = OpenOptions::new().append(true).create(true).mode(0o600).open("server.log")?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenOptions {
    std: fs::OpenOptions,
    custom_flags: i32,
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.std.$name($name);
            self
        }
    )*};
}

impl OpenOptions {
    /// Options with everything off.
    #[must_use]
    pub fn new() -> Self {
        fs::OpenOptions::new().into()
    }

    switches! {
        /// Allows reading.
        read;
        /// Allows writing.
        write;
        /// Allows writing, and sends each write to the end of the file.
        append;
        /// Empties the file.
        truncate;
        /// Creates the file if it is missing.
        create;
        /// Creates the file, and fails if it exists.
        create_new;
    }

    /// Opens the file at `path`. Parks.
    ///
    /// Opening a FIFO holds a thread until its other end is open, unless `O_NONBLOCK` is among the custom flags. A read
    /// then gives an end of file while the FIFO has no writer. Reads and writes park with that flag or without it. On
    /// macOS they hold a thread.
    ///
    /// `O_PATH` among the custom flags needs no `read(true)`, and works on musl too. That does not hold for flags
    /// inside a converted [`std::fs::OpenOptions`], which are left to std.
    #[doc(alias = "OpenFile")]
    pub fn open<P: AsRef<Path>>(&self, path: P) -> io::Result<File> {
        let path = path.as_ref();
        blocking(|| self.open_here(path)).map_err(|error| failed("open", &[path], error))
    }

    fn open_here(&self, path: &Path) -> io::Result<File> {
        let name = Name::Path(path.into());
        if let Some(location) = sys::open_location(path, self.custom_flags) {
            return File::own(location?, Kind::Regular, name);
        }
        let file = self.std.open(path)?;
        // On macOS and the BSDs these give a duplicate, whose flags are the parent's too.
        let is_duplicate = |start: &str| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes());
        if !cfg!(target_os = "linux") && ["/dev/fd/", "/dev/std"].into_iter().any(is_duplicate) {
            return Ok(File::adopt(file, name));
        }
        let kind = Kind::of(&file);
        sys::adapt_opened(&file)?;
        File::own(file, kind, name)
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        OpenOptions::new()
    }
}

impl From<fs::OpenOptions> for OpenOptions {
    fn from(options: fs::OpenOptions) -> Self {
        OpenOptions { std: options, custom_flags: 0 }
    }
}

impl OpenOptionsExt for OpenOptions {
    fn mode(&mut self, mode: u32) -> &mut Self {
        self.std.mode(mode);
        self
    }

    fn custom_flags(&mut self, flags: i32) -> &mut Self {
        self.std.custom_flags(flags);
        self.custom_flags = flags;
        self
    }
}

/// Makes a pipe, and gives its read end and its write end.
///
/// Once the read end is closed, a write gives `BrokenPipe` and raises no `SIGPIPE`.
///
/// ```
/// use std::io::Write;
///
/// let (reader, mut writer) = gopark::fs::pipe()?;
/// writer.write_all(b"through")?;
/// writer.close()?;
/// assert_eq!(std::io::read_to_string(reader)?, "through");
/// # std::io::Result::Ok(())
/// ```
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = new_pipe()?;
    Ok((File::own_pipe(reader)?, File::own_pipe(writer)?))
}

/// Never inlined, because it reads errno.
#[inline(never)]
fn new_pipe() -> io::Result<(io::PipeReader, io::PipeWriter)> {
    io::pipe().map_err(|error| failed("pipe", &[], error))
}
