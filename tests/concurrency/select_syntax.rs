//! The ways to write a `select!`, and what a mistake in one is told.
#![deny(warnings)]

use crate::fixtures::Count;
use gopark::chan::SendError;
use gopark::sync::Mutex;
use gopark::{Chan, Receiver, select};
use std::cell::RefCell;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// A closed channel that holds `values`.
fn holding<T>(values: impl IntoIterator<Item = T>) -> Chan<T> {
    let chan = Chan::new(usize::MAX);
    values.into_iter().for_each(|value| chan.send(value).unwrap());
    chan.close();
    chan
}

#[test]
fn a_comma_is_optional_after_a_block_and_after_the_last_arm() {
    let (idle, ready) = (Chan::<u8>::new(0), holding([]) as Chan<u8>);
    let results = [
        select! { recv(idle) -> _ => { 0 } recv(ready) -> _ => { 1 } },
        select! { recv(idle) -> _ => { 0 }, recv(ready) -> _ => { 1 }, },
        select! { recv(idle) => 0, recv(ready) => 1 },
        select! { recv(idle,) => { 0 } send(idle, 1,) => 0, default => 1, },
        select! { default => { 1 } recv(idle) => { 0 } },
        select! { recv(idle) => 0, default => { 1 }, send(idle, 1) => 0 },
        select! { default => 0, recv(ready) => { -1_i32 }.abs() },
        select! { default => 1 },
        select!(recv(ready) => 1),
    ];
    assert_eq!(results, [1; 9]);
}

#[test]
fn a_body_is_any_expression() {
    let (idle, numbers) = (Chan::<u8>::new(0), holding([1, 2, 3, 4]));
    let results = [
        select! { recv(numbers) -> n => match n { Some(n) => n * n, None => 0 }, default => 0 },
        select! { recv(numbers) -> n => if let Some(n) = n { n + n - 2 } else { 0 }, default => 0 },
        select! { recv(idle) => 0, default => select! { recv(numbers) -> n => n.unwrap() } },
        select! { recv(numbers) -> n => 'found: { if n.is_some() { break 'found 4 } 0 }, default => 0 },
        select! { recv(numbers) -> n => n.unwrap_or(4) } + 1,
    ];
    assert_eq!(results, [1, 2, 3, 4, 5]);
    let shown: Box<dyn ToString> = select! { recv(idle) => Box::new(1), default => Box::new("coerced") };
    assert_eq!(shown.to_string(), "coerced");
}

#[test]
fn a_pattern_is_any_that_cannot_fail() {
    let pairs = holding([(1, 2), (3, 4)]);
    assert_eq!(select! { recv(pairs) -> mut pair => pair.take() }, Some((1, 2)));
    assert_eq!(select! { recv(pairs) -> ref pair => *pair }, Some((3, 4)));
    assert!(select! { send(pairs, (5, 6)) -> Ok(()) | Err(_) => true });
}

#[test]
fn return_try_break_and_continue_act_on_the_code_around_it() {
    fn forward_odd(input: &Chan<u8>, output: &Chan<u8>) -> Result<&'static str, SendError<u8>> {
        'values: loop {
            let n = loop {
                select! {
                    recv(input) -> n => match n {
                        Some(0) => break 'values Ok("zero"),
                        Some(n) if n % 2 == 0 => continue,
                        Some(n) => break n,
                        None => return Ok("closed"),
                    },
                    default => return Ok("idle"),
                }
            };
            select! { send(output, n) -> sent => sent?, default => return Ok("full") }
        }
    }
    let output = Chan::new(3);
    assert_eq!(forward_odd(&holding([1, 2, 3, 0, 5]), &output), Ok("zero"));
    assert_eq!(forward_odd(&holding([4]), &output), Ok("closed"));
    assert_eq!(forward_odd(&Chan::new(0), &output), Ok("idle"));
    assert_eq!(forward_odd(&holding([7, 9]), &output), Ok("full"));
    assert_eq!(forward_odd(&holding([11]), &holding([])), Err(SendError(11)));
    assert!(output.try_iter().eq([1, 3, 7]));
}

#[test]
fn a_channel_is_a_handle_a_view_a_pointer_or_an_option() {
    let mut chan = Chan::new(1);
    macro_rules! pass {
        ($($sender:expr => $receiver:expr),*) => {$(
            select! { send($sender, 7) -> sent => sent.unwrap() }
            select! { recv($receiver) -> n => assert_eq!(n, Some(7)) }
        )*};
    }
    let (some, shared, guard) = (Some(chan.clone()), Arc::new(chan.clone()), chan.close_on_drop());
    pass!(chan => chan, &chan => &&chan, &mut chan => &mut chan, chan.sender() => chan.receiver());
    pass!(some => some, &some => some.as_ref(), Some(&chan.sender()) => true.then(|| chan.receiver()));
    pass!(shared => shared, guard => Box::new(chan.clone()));
}

#[test]
fn a_body_may_change_move_or_lock_what_its_operands_borrowed() {
    struct Merger(Option<Receiver<u8>>, Vec<u8>);

    impl Merger {
        fn take(&mut self, value: Option<u8>) {
            self.0.take_if(|_| value.is_none());
            self.1.extend(value);
        }
    }
    let mut merger = Merger(Some(holding([1, 2]).receiver()), Vec::new());
    while merger.0.is_some() {
        select! { recv(merger.0) -> value => merger.take(value) }
    }
    assert_eq!(merger.1, [1, 2]);

    let mut chan = holding([1]);
    select! { recv(chan) => chan = holding([2, 3]) }
    let locked = select! { recv(chan) => Mutex::new(chan) };
    select! { recv(*locked.lock()) -> n => assert_eq!((n, locked.try_lock().is_some()), (Some(3), true)) }
}

#[test]
fn operands_are_evaluated_once_and_in_order_and_a_losers_value_is_gone_before_the_body() {
    let (log, drops) = (RefCell::new(String::new()), Count::default());
    fn noted<T>(log: &RefCell<String>, note: char, value: T) -> T {
        log.borrow_mut().push(note);
        value
    }
    let mut offered = Some(1);
    select! {
        send(noted(&log, 'a', Chan::new(0)), noted(&log, 'b', drops.add_on_drop())) => unreachable!(),
        offer(noted(&log, 'c', Chan::new(0)), offered,) => unreachable!(),
        recv(noted(&log, 'd', holding([()]))) => assert_eq!(drops.get(), 1),
        send(noted(&log, 'e', None::<Chan<u8>>), noted(&log, 'f', 0)) => unreachable!(),
    }
    assert_eq!(*log.borrow(), "abcdef");
}

#[test]
fn it_captures_no_name_of_the_users() {
    #[allow(dead_code)]
    enum Winner {}
    let (winner, arms, later, output, core, default) = (1, 2, 3, 4, 5, 6);
    let (recv, mut arm) = (Chan::new(1), Some(7));
    assert_eq!(select! { offer(recv, arm) => winner + arms + later + output + core + default }, 21);
    assert_eq!(select! { recv(recv) -> send => send }, Some(7));
}

/// What the compiler says to `arms`. The macro's own file is enough for it to find a mistake of syntax.
fn complaint(arms: &str) -> String {
    let macros = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/src/chan/macros.rs");
    let mut rustc = Command::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["-", "--edition=2024", "--error-format=short", "--emit=metadata=-"]);
    let mut rustc = rustc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    write!(rustc.stdin.take().unwrap(), "#[path = {macros:?}] mod macros; fn main() {{ select! {{ {arms} }} }}")
        .unwrap();
    let stderr = crate::fixtures::stderr(&rustc.wait_with_output().unwrap());
    stderr.lines().next().unwrap().replace(" (", "(")
}

#[test]
fn the_first_error_for_a_typo_names_it() {
    for (arms, expected) in [
        ("recieve(a) -> n => {}", "has no operation `recieve(a)`"),
        ("recv(a) => {} send(b) => {}", "has no operation `send(b)`"),
        ("offer(a, self.job) => {}", "`offer(channel, variable)`"),
        ("recv(a) => {} defualt => {}", "has no operation `defualt`"),
        ("default => {} recv(a) => {} default => {}", "more than one `default`"),
        ("default(limit) => {}", "`recv(time::after(limit)) => body`"),
        ("recv(a) => {} _ => {}", "starts with `_ =>`"),
        ("n = recv(a) => {}", "starts with `n =`"),
        ("recv(a) -> n {}", "starts with `recv(a)`"),
        ("recv(a) => one(); recv(b) => two()", "starts with `recv(a)`"),
        ("recv(a) => {} recv(b) => if c {} recv(d) => {}", "starts with `recv(b)`"),
    ] {
        let complaint = complaint(arms);
        assert!(complaint.contains(expected), "{arms}: {complaint}");
    }
}
