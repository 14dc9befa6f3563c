//! Tenants, batches and quotas, through each adapter.
#![cfg(feature = "full")]

mod clients;
mod failover;
mod figures;
#[allow(dead_code, reason = "shared with the tests of the protocols")]
#[path = "../protocols/grpc_support.rs"]
mod grpc_support;
mod servers;
#[allow(dead_code, reason = "shared with the tests of the protocols")]
#[path = "../protocols/support.rs"]
mod support;
