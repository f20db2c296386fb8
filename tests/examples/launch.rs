//! Builds and starts examples.

use crate::support::process;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

/// Builds the example in this program's profile, since `cargo test --test examples` would leave it stale.
fn build(name: &str) -> PathBuf {
    let this_program = std::env::current_exe().unwrap();
    let profile_folder = this_program.ancestors().nth(2).unwrap();
    let profile = profile_folder.file_name().unwrap().to_str().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--quiet", "--offline", "--example", name]);
    cargo.args(["--profile", if profile == "debug" { "dev" } else { profile }]);
    // With this program's features, the libraries are already built.
    cargo.args(cfg!(feature = "futures-io").then_some("--features=futures-io"));
    cargo.args(cfg!(feature = "cookie-jar").then_some("--features=cookie-jar"));
    cargo.args(cfg!(feature = "gzip").then_some("--features=gzip"));
    cargo.args(cfg!(feature = "tokio-io").then_some("--features=tokio-io"));
    cargo.args(cfg!(feature = "http").then_some("--features=http"));
    cargo.args(cfg!(feature = "io-uring").then_some("--features=io-uring"));
    cargo.args(cfg!(feature = "tls").then_some("--features=tls"));
    // Cargo set these for this test. A build script may watch them, and would have everything rebuilt.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    // A build for a named target is one level down, in a folder of that name.
    let above = profile_folder.parent().unwrap();
    cargo.arg("--target-dir");
    if above.file_name().unwrap().to_str().unwrap().starts_with(&format!("{}-", std::env::consts::ARCH)) {
        cargo.arg(above.parent().unwrap()).arg("--target").arg(above.file_name().unwrap());
    } else {
        cargo.arg(above);
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    profile_folder.join("examples").join(name)
}

/// A command that runs the example, which on Linux dies with the test even if that is aborted.
pub fn example(name: &'static str) -> Command {
    static BUILT: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut command = process::command(BUILT.lock().unwrap().entry(name).or_insert_with(|| build(name)));
    #[cfg(target_os = "linux")]
    // SAFETY: one system call is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)))
    };
    command.stdin(Stdio::null());
    command
}

pub fn limit_open_files(command: &mut Command, soft: u64, hard: u64) -> &mut Command {
    let limits = libc::rlimit { rlim_cur: soft, rlim_max: hard };
    // SAFETY: one system call is allowed between `fork` and `exec`, and the limits are valid for the read.
    unsafe { command.pre_exec(move || check(libc::setrlimit(libc::RLIMIT_NOFILE, &limits))) }
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// An example that is listening. Dropping this ends it.
pub struct Server {
    pub child: Child,
    pub address: SocketAddr,
    /// Kept open, so that the server can go on printing.
    _stdout: BufReader<ChildStdout>,
}

impl Server {
    /// Starts a server whose first argument is its address, and whose first line ends with the one that it got.
    pub fn start(command: &mut Command) -> Server {
        let mut child = command.arg("127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let address = line.split_whitespace().last().and_then(|word| word.parse().ok());
        Server { child, address: address.unwrap_or_else(|| panic!("no address in {line:?}")), _stdout: stdout }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
