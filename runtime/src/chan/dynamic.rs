//! A select whose arms are chosen at run time.

use super::arms::{Operation, recv_arm, send_arm};
use super::select::{Arm, Hold, select};
use super::{Receivable, SendError, Sendable};
use std::fmt;

/// Like [`select!`](crate::select), over a list of any length: Go's `reflect.Select`.
///
/// Each arm has a handler, and only the winner's is called.
///
/// ```
/// use gopark::{Chan, chan::Select};
///
/// let inputs: Vec<Chan<&str>> = (0..100).map(|_| Chan::new(1)).collect();
/// inputs[42].send("hello").unwrap();
///
/// let mut select = Select::new();
/// for (index, input) in inputs.iter().enumerate() {
///     select.recv(input, move |value| (index, value));
/// }
/// assert_eq!(select.wait(), (42, Some("hello")));
/// ```
#[must_use]
pub struct Select<'a, R>(Vec<Box<dyn Handled<'a, R> + 'a>>);

trait Handled<'a, R> {
    fn arm(&mut self) -> &mut dyn Arm<'a>;

    /// Wakes whoever the arm served, and returns its handler's call if it won.
    fn finish(self: Box<Self>) -> Option<Box<dyn FnOnce() -> R + 'a>>;
}

impl<'a, R, O: Operation<'a, Output: 'a>, F: FnOnce(O::Output) -> R + 'a> Handled<'a, R> for (O, F) {
    fn arm(&mut self) -> &mut dyn Arm<'a> {
        self.0.arm()
    }

    fn finish(self: Box<Self>) -> Option<Box<dyn FnOnce() -> R + 'a>> {
        let (mut operation, handler) = *self;
        operation.output().map(|output| Box::new(|| handler(output)) as _)
    }
}

impl<'a, R> Select<'a, R> {
    /// A select with no arms, which would wait for ever.
    pub fn new() -> Self {
        Select(Vec::new())
    }

    /// Adds an arm that receives.
    pub fn recv<C: Receivable>(&mut self, channel: &'a C, handler: impl FnOnce(Option<C::Item>) -> R + 'a) {
        self.0.push(Box::new((recv_arm(channel.receiving_core()), handler)));
    }

    /// Adds an arm that sends. If it loses, `value` is dropped.
    pub fn send<C: Sendable>(
        &mut self,
        channel: &'a C,
        value: C::Item,
        handler: impl FnOnce(Result<(), SendError<C::Item>>) -> R + 'a,
    ) {
        self.0.push(Box::new((send_arm(channel.sending_core(), value), handler)));
    }

    /// Parks until an arm wins, and returns what its handler does.
    pub fn wait(self) -> R {
        self.run(true).expect("a select that waits has a winner")
    }

    /// Like [`Select::wait`], but gives `None` if no arm is ready. Never parks.
    pub fn try_wait(self) -> Option<R> {
        self.run(false)
    }

    fn run(mut self, may_wait: bool) -> Option<R> {
        let count = self.0.len();
        let mut arms: Vec<_> = self.0.iter_mut().map(|handled| handled.arm()).collect();
        select(&mut arms, || (0..count).map(|_| Hold::default()).collect::<Vec<_>>(), may_wait);
        // The winner goes first, so that whoever it served does not wait for the losers' destructors.
        let winner = self.0.iter_mut().position(|handled| handled.arm().has_won())?;
        let handler = self.0.swap_remove(winner).finish();
        drop(self);
        handler.map(|handler| handler())
    }
}

impl<R> Default for Select<'_, R> {
    fn default() -> Self {
        Select::new()
    }
}

impl<R> fmt::Debug for Select<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select").field("arms", &self.0.len()).finish()
    }
}
