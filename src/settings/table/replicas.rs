use std::sync::Arc;

use super::at_least;
use crate::settings::{Kind, Value};

properties! { REPLICA_LIST;
    /// The addresses of the command's replicas, with commas between them.
    Extra REPLICA_ADDRESSES as replicas: Option<Arc<str>> =
        "replicas.listOfServers", Kind::Text, Value::Unset;
}

properties! { REPLICAS, replica_setters;
    /// On how many other replicas an idempotent call is tried after it was sent and has failed.
    Extra REPLICA_RETRIES fn replica_retries: u32 =
        "replicas.maxRetries", at_least(0), Value::Number(2);
    /// Whether an idempotent call to the replicas is sent a second time once it is slower than 98
    /// in 100 recent ones.
    Extra HEDGE fn hedge: bool = "replicas.hedge", Kind::Flag, Value::Flag(false);
}
