//! Model checks of the scheduler's racy protocols.

mod bell;
mod freeze;
mod idle;
mod loan;
mod runq;
mod world;
