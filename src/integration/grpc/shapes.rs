//! Which methods have shown themselves to be unary, and which to be streams.
//!
//! A request does not show which it is. It matters because most servers cut a whole stream at its
//! `grpc-timeout`.

use std::{collections::HashMap, sync::Arc};

use arc_swap::ArcSwap;

use crate::integration::adapter::Shape;

/// Methods past this many stay unknown.
const MAX_METHODS: usize = 1000;

#[derive(Default)]
pub(super) struct Shapes(ArcSwap<HashMap<Arc<str>, Shape>>);

impl Shapes {
    pub(super) fn get(&self, method: &str) -> Option<Shape> {
        self.0.load().get(method).copied()
    }

    /// A stream with one message looks unary. So a method can change from unary to a stream, but
    /// never back.
    pub(super) fn learn(&self, method: &str, shape: Shape) {
        let is_news = |known: &HashMap<_, Shape>| match known.get(method) {
            None => known.len() < MAX_METHODS,
            Some(&known) => known == Shape::Unary && shape == Shape::Stream,
        };
        if is_news(&self.0.load()) {
            self.0.rcu(|known| {
                let mut known = HashMap::clone(known);
                if is_news(&known) {
                    known.insert(Arc::from(method), shape);
                }
                known
            });
        }
    }
}
