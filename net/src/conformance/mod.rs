//! `check_conn`: running each rule of the `Conn` contract on a fresh pair, and surviving one that hangs.

mod rules;
mod steps;

use crate::{AnyConn, Conn};
use gopark_runtime::{GoBuilder, background};
use rules::{RULES, Rule};
use std::io;
use std::time::Duration;

/// Far longer than a rule takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(30);

/// Checks that a stream keeps the contract of [`Conn`], for the tests of your own implementation. Parks.
///
/// `pair` makes two ends that are connected to each other, with nothing left to read. Each rule gets a new pair for
/// each end. The rules cover order, counts, deadlines, `close`, half-closing if there is any, and concurrent calls.
///
/// ```
/// gopark::net::check_conn(|| Ok(gopark::net::pipe()))?;
/// # std::io::Result::Ok(())
/// ```
///
/// It runs on the caller's runtime, a simulation included, or else in the background. A pass is no proof that there
/// is no race, so run it on several Ps.
///
/// # Errors
/// That of `pair`, or one that names each rule that was broken, and how. A rule that takes 30 seconds counts as a
/// hang, and ends the check. Its goroutines may then be left behind.
#[doc(alias("nettest", "TestConn"))]
pub fn check_conn<A: Conn, B: Conn>(mut pair: impl FnMut() -> io::Result<(A, B)>) -> io::Result<()> {
    check(&mut || pair().map(|(first, second)| (AnyConn::new(first), AnyConn::new(second))))
}

fn check(pair: &mut dyn FnMut() -> io::Result<(AnyConn, AnyConn)>) -> io::Result<()> {
    let mut broken = Vec::new();
    'rules: for &(name, rule) in RULES {
        for end in ["first", "second"] {
            let (first, second) = pair()?;
            let ends = if end == "first" { [first, second] } else { [second, first] };
            let Err(failure) = try_rule(rule, ends)? else { continue };
            broken.push(format!("at the {end} end, \"{name}\": {}", failure.as_deref().unwrap_or("it hangs")));
            if failure.is_none() {
                break 'rules;
            }
            break;
        }
    }
    if broken.is_empty() { Ok(()) } else { Err(io::Error::other(format!("broken rules: {}", broken.join("; ")))) }
}

/// A failure with no text is a hang.
fn try_rule(rule: Rule, ends: [AnyConn; 2]) -> io::Result<Result<(), Option<String>>> {
    let runtime = background::beside_caller()?;
    let [near, far] = ends.clone();
    let run = move || steps::greet(&near, &far).and_then(|()| rule(&near, &far));
    let outcome = match GoBuilder::new().name("check_conn").go_on(&runtime, run)?.join_timeout(PATIENCE) {
        Ok(Ok(result)) => result.map_err(|error| Some(error.to_string())),
        Ok(Err(_)) => Err(Some("it panics".into())),
        Err(_) => Err(None),
    };
    // A rule that passes leaves no call parked. `close` may itself be what hangs, so nobody waits for it.
    for end in ends.into_iter().filter(|_| outcome.is_err()) {
        GoBuilder::new().name("check_conn").go_on(&runtime, move || drop(end.close()))?;
    }
    Ok(outcome)
}
