//! A short form of the scorecard.

mod rows;
mod sets;
#[allow(dead_code, reason = "the full scorecard uses the rest")]
mod sim;
mod worlds;
mod yardstick;
