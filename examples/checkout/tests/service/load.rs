//! A steady stream of requests, which slows down on a busy machine but never stops for a hang.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    task::JoinHandle,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

use crate::{client::Client, site::eventually};

/// The time from one request to the next: the least, and the most if the first has no answer yet.
const GAP: Range<Duration> = Duration::from_millis(10)..Duration::from_millis(50);

/// This many requests in a row show that the service is well.
const STREAK: usize = 100;

const OLD_ORDER: &str = "old";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Product,
    MissingProduct,
    Suggestions,
    OldOrder,
    Order,
}

#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// Counts the requests in the order that they were sent.
    pub number: usize,
    pub kind: Kind,
    pub status: u16,
}

impl Answer {
    pub fn is_served(&self) -> bool {
        match self.kind {
            Kind::MissingProduct => self.status == 404,
            _ => self.status == 200,
        }
    }
}

pub fn order_id(number: usize) -> String {
    format!("order-{number}")
}

/// There are few, so that the first streak puts them all in the cache.
pub fn product_of(number: usize) -> u64 {
    1 + (number as u64 / 10) % 5
}

/// Each request has a place, which is empty until it is answered.
type Answers = Arc<Mutex<Vec<Option<Answer>>>>;

pub struct Load {
    answers: Answers,
    sender: JoinHandle<()>,
}

impl Load {
    pub async fn start(client: Client) -> Self {
        assert_eq!(client.order(OLD_ORDER, 1, "visa").await, 200);
        let answers = Answers::default();
        let sender = tokio::spawn(send_for_ever(client, answers.clone()));
        Self { answers, sender }
    }

    pub fn sent(&self) -> usize {
        self.answers.lock().unwrap().len()
    }

    /// Waits for the answers to these requests.
    pub async fn answers(&self, numbers: Range<usize>) -> Vec<Answer> {
        let mut found = None;
        eventually("the requests are answered", async || {
            let answers = self.answers.lock().unwrap();
            found = (answers.get(numbers.clone())).and_then(|it| it.iter().copied().collect());
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Waits until a streak of requests is served. Gives the number of the first.
    pub async fn all_served_from(&self, mut first: usize) -> usize {
        eventually("every request is served", async || {
            let answers = self.answers(first..first + STREAK).await;
            let last_error = answers.iter().rfind(|answer| !answer.is_served());
            last_error.inspect(|it| first = it.number + 1).is_none()
        })
        .await;
        first
    }

    pub async fn stop(mut self) -> Vec<Answer> {
        self.sender.abort();
        let _ = (&mut self.sender).await;
        self.answers(0..self.sent()).await
    }
}

async fn send_for_ever(client: Client, answers: Answers) {
    let mut ticks = interval(GAP.start);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for number in 0.. {
        ticks.tick().await;
        answers.lock().unwrap().push(None);
        let (client, answers) = (client.clone(), answers.clone());
        let request = tokio::spawn(async move {
            let answer = send(&client, number).await;
            answers.lock().unwrap()[number] = Some(answer);
        });
        let _ = timeout(GAP.end, request).await;
    }
}

async fn send(client: &Client, number: usize) -> Answer {
    let product = product_of(number);
    let get = async |path: String| client.get(&path).await.0;
    let (kind, status) = match number % 10 {
        0..5 => (Kind::Product, get(format!("/products/{product}")).await),
        5 => (Kind::MissingProduct, get("/products/0".into()).await),
        6 => (Kind::OldOrder, get(format!("/orders/{OLD_ORDER}")).await),
        7 => (Kind::Suggestions, get("/suggestions".into()).await),
        _ => (Kind::Order, order(client, number).await),
    };
    Answer {
        number,
        kind,
        status,
    }
}

/// Half of the buyers send their order again while the first may still be running. The answer
/// is the first one's.
async fn order(client: &Client, number: usize) -> u16 {
    let id = order_id(number);
    let send = || client.order(&id, product_of(number), "visa");
    let again = async {
        if number.is_multiple_of(2) {
            sleep(Duration::from_millis(10)).await;
            send().await;
        }
    };
    tokio::join!(send(), again).0
}
