//! Tenants, batches and quotas, through each adapter.
#![cfg(feature = "full")]

mod clients;
mod failover;
mod figures;
mod servers;
#[path = "../support/mod.rs"]
mod support;
