//! The functions that take a path.

use super::name::failed;
use super::{File, Metadata, Permissions, regular};
use gopark_runtime::blocking;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs as unix;
use std::path::{Path, PathBuf};

/// Functions that are std's of the same name, under `blocking`. Each ends with its errors' word for it.
macro_rules! under_blocking {
    ($(
        $(#[$doc:meta])*
        fn $module:ident::$name:ident<$($P:ident),+>($($path:ident),+ $(; $($rest:ident: $type:ty),+)?) -> $result:ty,
        $operation:literal;
    )*) => {$(
        $(#[$doc])*
        pub fn $name<$($P: AsRef<Path>),+>($($path: $P),+ $($(, $rest: $type)+)?) -> io::Result<$result> {
            $(let $path = $path.as_ref();)+
            blocking(|| $module::$name($($path),+ $($(, $rest)+)?))
                .map_err(|error| failed($operation, &[$($path),+], error))
        }
    )*};
}

under_blocking! {
    /// The absolute form of `path`, with every symbolic link resolved. Parks.
    fn fs::canonicalize<P>(path) -> PathBuf, "resolve";
    /// Makes a directory. Parks.
    #[doc(alias = "Mkdir")]
    fn fs::create_dir<P>(path) -> (), "mkdir";
    /// Makes a directory and its missing parents. Parks.
    #[doc(alias = "MkdirAll")]
    fn fs::create_dir_all<P>(path) -> (), "mkdir";
    /// Whether `path` leads to something. It is an error if that cannot be told. Parks.
    fn fs::exists<P>(path) -> bool, "stat";
    /// Gives `original` the further name `link`. Parks.
    fn fs::hard_link<P, Q>(original, link) -> (), "link";
    /// The metadata of what `path` leads to. Parks.
    #[doc(alias = "Stat")]
    fn fs::metadata<P>(path) -> Metadata, "stat";
    /// The target of a symbolic link. Parks.
    fn fs::read_link<P>(path) -> PathBuf, "readlink";
    /// Removes an empty directory. Parks.
    fn fs::remove_dir<P>(path) -> (), "remove";
    /// Removes a name of a file. Parks.
    fn fs::remove_file<P>(path) -> (), "remove";
    /// Renames `from`, and replaces whatever is at `to`. Parks.
    fn fs::rename<P, Q>(from, to) -> (), "rename";
    /// Changes the permissions of what `path` leads to. Parks.
    #[doc(alias = "Chmod")]
    fn fs::set_permissions<P>(path; perm: Permissions) -> (), "chmod";
    /// The metadata of `path` itself, even if it is a symbolic link. Parks.
    #[doc(alias = "Lstat")]
    fn fs::symlink_metadata<P>(path) -> Metadata, "lstat";
    /// Makes `link` a symbolic link to `original`. Parks.
    #[doc(alias = "soft_link")]
    fn unix::symlink<P, Q>(original, link) -> (), "symlink";
    /// Changes the owner, the group or both of what `path` leads to. Parks.
    fn unix::chown<P>(path; uid: Option<u32>, gid: Option<u32>) -> (), "chown";
    /// Like [`chown`], but does not follow a symbolic link. Parks.
    fn unix::lchown<P>(path; uid: Option<u32>, gid: Option<u32>) -> (), "lchown";
}

/// Reads a whole file. Parks.
#[doc(alias = "ReadFile")]
pub fn read<P: AsRef<Path>>(path: P) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a whole file, which must be UTF-8. Parks.
pub fn read_to_string<P: AsRef<Path>>(path: P) -> io::Result<String> {
    io::read_to_string(File::open(path)?)
}

/// Creates or empties a file, and writes `contents` to it. Parks.
#[doc(alias = "WriteFile")]
pub fn write<P: AsRef<Path>, C: AsRef<[u8]>>(path: P, contents: C) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(contents.as_ref())?;
    file.close()
}

/// Copies a regular file with its permissions, and gives its length. Parks.
pub fn copy<P: AsRef<Path>, Q: AsRef<Path>>(from: P, to: Q) -> io::Result<u64> {
    let (from, to) = (from.as_ref(), to.as_ref());
    let copied = blocking(|| {
        regular::survive_size_limit();
        fs::copy(from, to)
    });
    copied.map_err(|error| failed("copy", &[from, to], error))
}

/// Removes a directory and all that is in it. Symbolic links are not followed. Parks.
///
/// It starts a thread for the call, because std recurses as deep as the tree.
#[doc(alias = "RemoveAll")]
pub fn remove_dir_all<P: AsRef<Path>>(path: P) -> io::Result<()> {
    // std recurses once for each level of the tree, which is too much for a goroutine's stack.
    const STACK_SIZE: usize = 64 << 20;
    let (path, root) = (path.as_ref(), path.as_ref().to_owned());
    let remover = std::thread::Builder::new().stack_size(STACK_SIZE);
    blocking(|| remover.spawn(|| fs::remove_dir_all(root))?.join().expect("removing a directory does not panic"))
        .map_err(|error| failed("remove", &[path], error))
}
