//! Python's grpcio as a server and as a caller. Each is killed when its handle is dropped.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, Command},
    sync::oneshot,
};

use crate::{
    patience::in_time,
    script::{Call, Outcome},
    support::programs::{ROOT, addresses, start},
};

fn python(program: &str, arguments: &[&str]) -> Child {
    start(
        Command::new(format!("{ROOT}/target/python/bin/python"))
            .args(["-B", &format!("{ROOT}/tests/peers/{program}")])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
    )
}

/// The server's process and its address.
pub async fn start_server() -> (Child, String) {
    let mut process = python("grpcio_server.py", &[]);
    let [address] = in_time(addresses(process.stdout.take().unwrap(), |_| true)).await;
    (process, address)
}

pub struct Caller {
    input: tokio::sync::Mutex<ChildStdin>,
    /// By each call's number.
    waiting: Arc<Mutex<Vec<Option<oneshot::Sender<Outcome>>>>>,
    _process: Child,
}

impl Caller {
    pub fn start(address: &str) -> Self {
        let mut process = python("grpcio_client.py", &[address]);
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let caller = Self {
            input: process.stdin.take().unwrap().into(),
            waiting: Arc::default(),
            _process: process,
        };
        let waiting = caller.waiting.clone();
        tokio::spawn(async move {
            while let Some(line) = lines.next_line().await.unwrap() {
                let (number, outcome): (usize, Outcome) = serde_json::from_str(&line).unwrap();
                let sender = waiting.lock().unwrap()[number].take().unwrap();
                // The test may have left this call.
                let _ = sender.send(outcome);
            }
            waiting.lock().unwrap().clear();
        });
        caller
    }

    pub async fn call(&self, call: Call) -> Outcome {
        let (sender, outcome) = oneshot::channel();
        let line = {
            let mut waiting = self.waiting.lock().unwrap();
            waiting.push(Some(sender));
            format!("{}\n", json!([waiting.len() - 1, call]))
        };
        let mut input = self.input.lock().await;
        input.write_all(line.as_bytes()).await.unwrap();
        drop(input);
        outcome.await.expect("the grpcio client ended")
    }
}
