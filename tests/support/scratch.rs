//! A folder for one test's files.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, process};

/// Dropping it removes the folder.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch::inside(Path::new(env!("CARGO_TARGET_TMPDIR")))
    }

    pub fn inside(parent: &Path) -> Scratch {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let folder = parent.join(format!("gopark-{}-{}", process::id(), MADE.fetch_add(1, Relaxed)));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Scratch(folder)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
