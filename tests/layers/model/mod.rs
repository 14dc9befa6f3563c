//! Seeded random histories: one stack against a plain model of it, and whole arrangements against
//! what they must come to.

mod circuit;
mod outcomes;
mod reference;
mod steps;
