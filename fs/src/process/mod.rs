//! Child processes, with the types of `std::process`. Their pipes and their `wait` park.
//!
//! ```
//! use gopark::process::Command;
//!
//! let output = Command::new("echo").arg("hello").output()?;
//! assert!(output.status.success());
//! assert_eq!(output.stdout, b"hello\n");
//! # std::io::Result::Ok(())
//! ```

mod child;
mod command;
mod output;
mod program;
mod running;
mod stdio;
mod watch;

pub use child::{Child, ChildStderr, ChildStdin, ChildStdout};
pub use command::Command;
pub use output::IncompleteOutput;
pub use running::Signaller;
pub use std::process::{CommandArgs, CommandEnvs, ExitCode, ExitStatus, Output, Termination, abort, exit, id};
pub use stdio::Stdio;
