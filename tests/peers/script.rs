//! The gRPC service that tonic and grpcio both serve and call, so that one test fits both sides.
//!
//! Each message to the server is a list of steps:
//!
//! | Step | The server |
//! |---|---|
//! | `pause` | waits 200 ms |
//! | `hang` | waits for ever |
//! | `forever` | says `more` every 200 ms |
//! | `fail:14` | ends with that code, [`WORDS`] and the trailer `x-own: 1` |
//! | `die` | exits, if it is grpcio |
//! | any other word | says it: as a message, or as part of the only one |
//!
//! It sends the metadata `x-echo` and `x-echo-bin` back. A caller keeps a message that is only
//! `pause` or `stall` to itself, and waits 200 ms or for ever.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A status message that needs escaping.
pub const WORDS: &str = "the peer's words: 100% déjà vu";

pub const UNARY: &str = "/peers.Script/Unary";
pub const SERVER_STREAM: &str = "/peers.Script/ServerStream";
pub const CLIENT_STREAM: &str = "/peers.Script/ClientStream";
pub const BIDIRECTIONAL: &str = "/peers.Script/Bidirectional";
pub const KINDS: [&str; 4] = [UNARY, SERVER_STREAM, CLIENT_STREAM, BIDIRECTIONAL];

pub type Metadata = BTreeMap<String, String>;

#[derive(Serialize)]
pub struct Call {
    pub method: &'static str,
    pub messages: Vec<String>,
    pub metadata: Metadata,
    /// How many replies to read before leaving.
    pub leave_after: Option<usize>,
}

impl Call {
    pub fn new(method: &'static str, messages: &[&str]) -> Self {
        Self {
            method,
            messages: messages.iter().map(|&it| it.to_owned()).collect(),
            metadata: Metadata::new(),
            leave_after: None,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Outcome {
    pub replies: Vec<String>,
    pub code: i32,
    pub message: String,
    /// Headers and trailers together.
    pub metadata: Metadata,
}
