//! The dump of every goroutine.

use super::frames::Frames;
use crate::config::OnDeadlock;
use crate::goroutine;
use crate::observe::{self, Subject, census};
use crate::sched::{self, Sched, Status};
use crate::trace::Tracer;
use crate::wait::WaitReason;
use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{fmt, process};

/// How many members of a group are named.
const MOST_LISTED: usize = 10;
/// Go's exit status for a deadlock.
const DEADLOCK_STATUS: i32 = 2;

/// Describes every goroutine: its id, name, state, how long it has waited, where it was spawned, and
/// its stack unless it is running. Those that are alike in all but id, name and time are grouped, and the first ten
/// of a group are named. One whose panic waits for a [`scope`](crate::scope) has a line that starts with `panicked:`.
///
/// A stack is cut after its 100 deepest frames, and is not read if under 4 KiB of it is free. Times come from a clock
/// with steps of 10 ms.
///
/// A goroutine gets those of its own runtime, and a plain thread those of all. The others go on
/// running meanwhile, so it is not a picture of one instant. Parks only afterwards, as
/// [`blocking`](crate::blocking) does.
///
/// ```
/// let dump = gopark::run(gopark::debug::dump);
/// assert!(dump.contains("goroutine 1 \"main\" [running]"));
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "Stack")]
pub fn dump() -> String {
    crate::blocking(|| sched::with_current_sched(|own| own.map_or_else(dump_all, |sched| Dump::of(sched).to_string())))
}

fn dump_all() -> String {
    let describe = |sched: &Arc<Sched>| match goroutine::background_if_started()
        .filter(|known| Arc::ptr_eq(known, sched))
    {
        Some(_) => (observe::stats(sched).goroutines > 0).then(|| format!("gopark's background {}", Dump::of(sched))),
        None => Some(Dump::of(sched).to_string()),
    };
    let dumps: Vec<_> = census::runtimes().iter().filter_map(describe).collect();
    if dumps.is_empty() { "no gopark runtime is running\n".to_owned() } else { dumps.join("\n") }
}

/// Prints the dump and writes the trace, if the runtime was built to.
pub(super) fn answer_sigquit(sched: &Sched) {
    if sched.config.dump_on_sigquit {
        print("SIGQUIT", &Dump::of(sched).to_string());
    }
    match sched.tracer.as_deref().map(|tracer| Tracer::write(Some(tracer))) {
        Some(Ok(path)) => crate::report(format_args!("wrote the trace to {path:?}")),
        Some(Err(error)) => crate::report(format_args!("{error}")),
        None => {}
    }
}

fn print(cause: &str, dump: &str) {
    crate::report(format_args!("{cause}\n\n{dump}"));
}

pub(super) fn report_stuck(sched: &Sched, cause: &str) {
    print(cause, &Dump::of(sched).to_string());
}

pub(super) fn report_deadlock(sched: &Sched) {
    if let Some(OnDeadlock(callback)) = &sched.config.on_deadlock {
        let dump = dump_all();
        return crate::report::swallow_panic(|| callback(&dump));
    }
    // Each runtime's sysmon may find the same deadlock.
    static REPORT: Once = Once::new();
    REPORT.call_once(|| {
        print("fatal error: all goroutines are asleep - deadlock!", &dump_all());
        census::runtimes().iter().for_each(|sched| sched.finish_trace());
        process::exit(DEADLOCK_STATUS);
    });
}

/// What the goroutines of a group have in common.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    state: &'static str,
    site: &'static Location<'static>,
    /// The panic that is held up by its wait.
    panic: Option<String>,
    frames: Frames,
    /// Its stack is too full to be read.
    is_unread: bool,
}

struct Member {
    id: u64,
    name: Option<String>,
    waited: Option<Duration>,
}

pub(crate) struct Dump(Vec<(Likeness, Vec<Member>)>);

impl Dump {
    pub(crate) fn of(sched: &Sched) -> Dump {
        let mut groups = HashMap::<Likeness, Vec<Member>>::new();
        observe::inspect(sched).for_each(|subject| {
            let (identity, mut frames) = (subject.identity(), Frames::default());
            let is_unread =
                subject.stack().is_some_and(|stack| !subject.look_from_stack(&mut || frames = Frames::capture(&stack)));
            let (name, waited) = (identity.name.map(str::to_owned), subject.wait().map(|(_, waited)| waited));
            let panic = sched.panics.held_up(identity.id);
            let likeness = Likeness { state: state(subject), site: identity.site, panic, frames, is_unread };
            groups.entry(likeness).or_default().push(Member { id: identity.id, name, waited });
        });
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.iter_mut().for_each(|(_, members)| members.sort_by_key(|member| member.id));
        groups.sort_by_key(|(_, members)| members[0].id);
        Dump(groups)
    }
}

fn state(subject: &Subject<'_>) -> &'static str {
    match subject.status {
        Status::New => "runnable, not started",
        Status::Runnable => "runnable",
        Status::Running => "running",
        Status::Waiting | Status::Dead => subject.wait().map_or("dead", |(reason, _)| WaitReason::text(reason)),
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "goroutines: {}", self.0.iter().map(|(_, members)| members.len()).sum::<usize>())?;
        for (likeness, members) in &self.0 {
            match &members[..] {
                [only] => write!(f, "\ngoroutine {only}")?,
                _ => write!(f, "\n{} goroutines", members.len())?,
            }
            write!(f, " [{}", likeness.state)?;
            let waits = || members.iter().filter_map(|member| member.waited).map(|waited| waited.as_secs_f64());
            match waits().reduce(f64::min).zip(waits().reduce(f64::max)) {
                Some((least, most)) if most - least >= 0.1 => write!(f, ", {least:.1} to {most:.1} s")?,
                Some((_, most)) => write!(f, ", {most:.1} s")?,
                None => {}
            }
            writeln!(f, "], spawned at {}", likeness.site)?;
            if members.len() > 1 {
                write_members(f, members)?;
            }
            likeness.panic.iter().try_for_each(|message| writeln!(f, "  panicked: {message}"))?;
            write!(f, "{}", likeness.frames)?;
            if likeness.is_unread {
                writeln!(f, "    ... (its stack is too full to be read)")?;
            }
        }
        Ok(())
    }
}

fn write_members(f: &mut fmt::Formatter<'_>, members: &[Member]) -> fmt::Result {
    let listed: Vec<_> = members.iter().take(MOST_LISTED).map(|member| format!("goroutine {member}")).collect();
    write!(f, "  {}", listed.join(", "))?;
    match members.len() - listed.len() {
        0 => writeln!(f),
        more => writeln!(f, " and {more} more"),
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        self.name.iter().try_for_each(|name| write!(f, " {name:?}"))
    }
}
