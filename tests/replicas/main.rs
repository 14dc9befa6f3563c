//! One dependency at many addresses.

mod failover;
mod hedging;
mod lists;
mod picking;
mod support;
