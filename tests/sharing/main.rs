//! Tenants, patient calls, rate limits and quotas, through the public API.

mod adapters;
mod batches;
mod pools;
mod quotas;
mod rates;
mod simulation;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
