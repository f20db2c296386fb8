//! Which program a child runs, with what arguments and environment, and what to say if it cannot.

use crate::sys::launch::{Failure, Options, Plan, Step};
use gopark_runtime::fd::explain;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, process};

/// Where a child that has no `PATH` is looked for: every place that one of the C libraries would try.
const DEFAULT_PATH: &str = "/bin:/usr/bin:/usr/local/bin";

/// std's `Command` keeps the words, since ours lends them out in std's types. The rest is what that will not tell.
pub(super) struct Program {
    pub(super) std: process::Command,
    pub(super) arg0: Option<OsString>,
    pub(super) clears_env: bool,
    has_nul: bool,
}

impl Program {
    pub(super) fn new(name: &OsStr) -> Program {
        let mut program = Program { std: process::Command::new(name), arg0: None, clears_env: false, has_nul: false };
        program.note(name);
        program
    }

    /// For each word that goes to `std`, which keeps other text in place of one with a NUL.
    pub(super) fn note(&mut self, word: &OsStr) {
        self.has_nul |= word.as_bytes().contains(&0);
    }

    pub(super) fn plan(&self, descriptors: Vec<Option<OwnedFd>>, options: Options) -> io::Result<Plan> {
        if self.has_nul {
            return Err(nul_error());
        }
        let env = self.environment();
        let arg0 = self.arg0.as_deref().unwrap_or(self.std.get_program());
        let assignment = |(key, value): (&OsString, &OsString)| in_c(&[key, "=".as_ref(), value]);
        Ok(Plan {
            paths: self.paths(&env).iter().map(|path| in_c(&[path.as_ref()])).collect::<Result<_, _>>()?,
            args: [arg0].into_iter().chain(self.std.get_args()).map(|arg| in_c(&[arg])).collect::<Result<_, _>>()?,
            env: env.iter().map(assignment).collect::<Result<_, _>>()?,
            inherits_env: !self.clears_env && self.std.get_envs().len() == 0,
            dir: self.std.get_current_dir().map(|dir| in_c(&[dir.as_ref()])).transpose()?,
            descriptors,
            options,
        })
    }

    fn environment(&self) -> BTreeMap<OsString, OsString> {
        let mut env = BTreeMap::new();
        if !self.clears_env {
            // Of two with one name, `getenv` finds the first.
            env::vars_os().for_each(|(key, value)| _ = env.entry(key).or_insert(value));
        }
        for (key, value) in self.std.get_envs() {
            match value {
                Some(value) => env.insert(key.to_owned(), value.to_owned()),
                None => env.remove(key),
            };
        }
        env
    }

    fn is_searched_for(&self) -> bool {
        let name = self.std.get_program().as_bytes();
        !name.is_empty() && !name.contains(&b'/')
    }

    /// It is the child's `PATH` that counts, as in std.
    fn paths(&self, env: &BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
        let name = self.std.get_program();
        if !self.is_searched_for() {
            return vec![name.into()];
        }
        let folders = env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
        env::split_paths(folders).map(|folder| folder.join(name)).collect()
    }

    /// Names the program, and the step if that tells more.
    #[cold]
    pub(super) fn explain(&self, Failure(step, error): Failure) -> io::Error {
        let dir = self.std.get_current_dir().unwrap_or(Path::new(""));
        let is_there = || self.paths(&self.environment()).iter().any(|path| dir.join(path).is_file());
        let step = match step {
            Step::Descriptors => ": dup2",
            Step::Gid => ": setgid",
            Step::Uid => ": setuid",
            Step::Dir => &format!(": chdir {dir:?}"),
            Step::Group => ": setpgid",
            Step::Hook => ": pre_exec",
            // The kernel says the same of a missing script and of a missing program on its `#!` line.
            Step::Exec if error.kind() == ErrorKind::NotFound && is_there() => ": load its interpreter",
            Step::Exec if error.kind() == ErrorKind::NotFound && self.is_searched_for() => ": search PATH",
            Step::Create | Step::Exec => "",
        };
        explain(format!("start {:?}{step}", self.std.get_program()), error)
    }
}

fn in_c(parts: &[&OsStr]) -> io::Result<CString> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    parts.iter().for_each(|part| bytes.extend_from_slice(part.as_bytes()));
    CString::new(bytes).map_err(|_| nul_error())
}

fn nul_error() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "a name, an argument or a variable holds a NUL byte")
}
