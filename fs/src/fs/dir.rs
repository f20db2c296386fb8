//! Listing and making directories.

use super::name::failed;
use super::{FileType, Metadata};
use gopark_runtime::blocking;
use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, DirEntryExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Lists a directory, in no set order and without `.` and `..`. Parks.
///
/// ```
/// for entry in gopark::fs::read_dir(".")? {
///     println!("{}", entry?.path().display());
/// }
/// # std::io::Result::Ok(())
/// ```
pub fn read_dir<P: AsRef<Path>>(path: P) -> io::Result<ReadDir> {
    let path = path.as_ref();
    let entries = blocking(|| fs::read_dir(path)).map_err(|error| failed("open", &[path], error))?;
    Ok(ReadDir { entries, path: path.to_owned() })
}

/// The entries of a directory, from [`read_dir`]. Each step parks.
#[derive(Debug)]
pub struct ReadDir {
    entries: fs::ReadDir,
    path: PathBuf,
}

impl Iterator for ReadDir {
    type Item = io::Result<DirEntry>;

    fn next(&mut self) -> Option<io::Result<DirEntry>> {
        Some(blocking(|| self.entries.next())?.map(DirEntry).map_err(|error| failed("readdir", &[&self.path], error)))
    }
}

/// One name in a directory. It implements [`DirEntryExt`].
#[derive(Debug)]
pub struct DirEntry(fs::DirEntry);

impl DirEntry {
    /// The path given to [`read_dir`], joined with this name.
    #[must_use]
    pub fn path(&self) -> PathBuf {
        self.0.path()
    }

    /// The name alone.
    #[must_use]
    pub fn file_name(&self) -> OsString {
        self.0.file_name()
    }

    /// The entry's metadata. A symbolic link is not followed. Parks.
    pub fn metadata(&self) -> io::Result<Metadata> {
        blocking(|| self.0.metadata()).map_err(|error| failed("lstat", &[&self.path()], error))
    }

    /// The entry's type. A symbolic link is not followed. Parks.
    pub fn file_type(&self) -> io::Result<FileType> {
        blocking(|| self.0.file_type()).map_err(|error| failed("lstat", &[&self.path()], error))
    }
}

impl DirEntryExt for DirEntry {
    fn ino(&self) -> u64 {
        self.0.ino()
    }
}

/// How to make a directory, as [`std::fs::DirBuilder`]. It implements [`DirBuilderExt`].
#[derive(Debug)]
pub struct DirBuilder(fs::DirBuilder);

impl DirBuilder {
    /// A builder that makes one directory, with mode `0o777` less the umask.
    #[must_use]
    pub fn new() -> DirBuilder {
        DirBuilder(fs::DirBuilder::new())
    }

    /// Makes missing parents too, and accepts a directory that exists.
    pub fn recursive(&mut self, recursive: bool) -> &mut Self {
        self.0.recursive(recursive);
        self
    }

    /// Makes the directory. Parks.
    pub fn create<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        let path = path.as_ref();
        blocking(|| self.0.create(path)).map_err(|error| failed("mkdir", &[path], error))
    }
}

impl Default for DirBuilder {
    fn default() -> Self {
        DirBuilder::new()
    }
}

impl DirBuilderExt for DirBuilder {
    fn mode(&mut self, mode: u32) -> &mut Self {
        self.0.mode(mode);
        self
    }
}
