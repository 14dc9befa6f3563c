//! Random draws.

/// An exponential draw with a mean of one, from a uniform one in `0.0..1.0`.
pub fn exponential(uniform: f64) -> f64 {
    -(1.0 - uniform).ln()
}
