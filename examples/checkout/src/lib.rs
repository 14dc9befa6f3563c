//! A checkout service on PostgreSQL, Redis and a payment provider. `docs/recipes.md` explains it.

mod customers;
mod error;
mod orders;
mod products;
mod routes;
mod shop;

pub use orders::settle_forgotten_orders;
pub use routes::routes;
pub use shop::Shop;

/// The recipes need this crate's dependencies, so their snippets are compiled here.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/recipes.md")]
mod recipes {}
