//! Adapters that put any stack on HTTP and gRPC clients and servers.

pub(crate) mod types {}
