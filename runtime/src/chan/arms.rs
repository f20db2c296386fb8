//! What `select!` expands to. The arms form a list in the type system, `(A, (B, End))`, and so does
//! the result, so the macro needs no allocation, no names and no `unsafe`.
#![allow(missing_docs, missing_debug_implementations, private_interfaces)]

use super::core::{Core, Side};
use super::handles::sent;
use super::select::{Arm, Case, Hold, select};
use super::{Receivable, SendError, Sendable};
use std::borrow::Borrow;
use std::cell::Cell;
use std::convert::Infallible;

#[inline]
pub fn receiving<C: Receivable>(channel: &C) -> Option<&Core<C::Item>> {
    channel.receiving_core()
}

#[inline]
pub fn sending<C: Sendable>(channel: &C) -> Option<&Core<C::Item>> {
    channel.sending_core()
}

pub struct RecvArm<'a, T>(Case<'a, T, Cell<Option<T>>>);
pub struct SendArm<'a, T, C>(Case<'a, T, C>);

#[inline]
pub fn recv_arm<T>(core: Option<&Core<T>>) -> RecvArm<'_, T> {
    RecvArm(Case::new(core, Side::Receive, Cell::new(None)))
}

#[inline]
pub fn send_arm<T>(core: Option<&Core<T>>, value: T) -> SendArm<'_, T, Cell<Option<T>>> {
    SendArm(Case::new(core, Side::Send, Cell::new(Some(value))))
}

#[inline]
pub fn offer_arm<'a, T>(core: Option<&'a Core<T>>, offered: Offered<'a, T>) -> SendArm<'a, T, &'a Cell<Option<T>>> {
    let value = offered.0.take();
    let core = core.filter(|_| value.is_some());
    offered.0.set(value);
    SendArm(Case::new(core, Side::Send, offered.0))
}

/// A variable that `offer` arms share. The macro shadows the variable with this once per arm.
pub struct Offered<'a, T>(&'a Cell<Option<T>>);

impl<T> Clone for Offered<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Offered<'_, T> {}

#[diagnostic::on_unimplemented(message = "`offer` takes a variable that holds an `Option`")]
pub trait Offerable {
    type Shared;

    fn share(self) -> Self::Shared;
}

impl<'a, T> Offerable for &'a mut Option<T> {
    type Shared = Offered<'a, T>;

    fn share(self) -> Offered<'a, T> {
        Offered(Cell::from_mut(self))
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T> Offerable for &mut Offered<'a, T> {
    type Shared = Offered<'a, T>;

    fn share(self) -> Offered<'a, T> {
        *self
    }
}

/// One arm, and the value that its pattern binds.
pub trait Operation<'a> {
    type Output;

    fn arm(&mut self) -> &mut dyn Arm<'a>;

    /// `None` if the arm lost.
    fn output(&mut self) -> Option<Self::Output>;
}

impl<'a, T> Operation<'a> for RecvArm<'a, T> {
    type Output = Option<T>;

    #[inline]
    fn arm(&mut self) -> &mut dyn Arm<'a> {
        &mut self.0
    }

    #[inline]
    fn output(&mut self) -> Option<Option<T>> {
        self.0.take_win().then(|| self.0.cell.take())
    }
}

impl<'a, T, C: Borrow<Cell<Option<T>>>> Operation<'a> for SendArm<'a, T, C> {
    type Output = Result<(), SendError<T>>;

    #[inline]
    fn arm(&mut self) -> &mut dyn Arm<'a> {
        &mut self.0
    }

    #[inline]
    fn output(&mut self) -> Option<Self::Output> {
        self.0.take_win().then(|| sent(self.0.cell.borrow().take()))
    }
}

pub enum Winner<This, Later> {
    This(This),
    Later(Later),
}

/// Ends a list with no `default`.
pub struct OrWait;
/// Ends a list with a `default`.
pub struct OrDefault;

pub trait Arms<'a> {
    const MAY_WAIT: bool;
    type Output;

    fn list<'s>(&'s mut self, _into: &mut [Option<&'s mut dyn Arm<'a>>]) {}

    fn output(&mut self) -> Self::Output;
}

impl Arms<'_> for OrWait {
    const MAY_WAIT: bool = true;
    type Output = Infallible;

    fn output(&mut self) -> Infallible {
        unreachable!("a select that waits has a winner")
    }
}

impl Arms<'_> for OrDefault {
    const MAY_WAIT: bool = false;
    type Output = ();

    fn output(&mut self) {}
}

impl<'a, First: Operation<'a>, Rest: Arms<'a>> Arms<'a> for (First, Rest) {
    const MAY_WAIT: bool = Rest::MAY_WAIT;
    type Output = Winner<First::Output, Rest::Output>;

    #[inline]
    fn list<'s>(&'s mut self, into: &mut [Option<&'s mut dyn Arm<'a>>]) {
        into[0] = Some(self.0.arm());
        self.1.list(&mut into[1..]);
    }

    #[inline]
    fn output(&mut self) -> Self::Output {
        self.0.output().map_or_else(|| Winner::Later(self.1.output()), Winner::This)
    }
}

#[inline]
pub fn run<'a, const N: usize, A: Arms<'a>>(arms: &mut A) -> A::Output {
    let mut list = [const { None }; N];
    arms.list(&mut list);
    let mut list = list.map(|arm| arm.expect("`N` is the number of arms"));
    select(&mut list, || std::array::from_fn::<Hold<'a>, N, _>(|_| Hold::default()), A::MAY_WAIT);
    arms.output()
}
