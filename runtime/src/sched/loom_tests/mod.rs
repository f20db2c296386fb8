//! Model checks of the scheduler's racy protocols.

mod idle;
mod loan;
mod runq;
