//! Writes. An order is saved, then charged, then marked as paid, and each step can be repeated.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{Row, postgres::PgRow};
use tower_hystrix::CallContext;

use crate::{
    Shop,
    customers::Customer,
    error::{ApiError, is_callers_fault},
};

#[derive(Deserialize)]
pub(crate) struct NewOrder {
    product: i64,
    /// The provider's token for a card.
    card: String,
}

#[derive(Serialize)]
pub(crate) struct Order {
    id: String,
    product: i64,
    cents: i64,
    status: String,
    #[serde(skip)]
    customer: String,
    #[serde(skip)]
    card: String,
}

impl Order {
    fn from_row(row: PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            product: row.try_get("product")?,
            cents: row.try_get("cents")?,
            status: row.try_get("status")?,
            customer: row.try_get("customer")?,
            card: row.try_get("card")?,
        })
    }
}

/// The client chooses the id, so after a 5xx it can send the same request again.
pub(crate) async fn place(
    State(shop): State<Arc<Shop>>,
    Customer(customer): Customer,
    Path(id): Path<String>,
    Json(NewOrder { product, card }): Json<NewOrder>,
) -> Result<(StatusCode, Json<Order>), ApiError> {
    // The update changes nothing. It makes a repeat return the row that is there.
    let query = sqlx::query(
        "INSERT INTO orders (id, customer, product, cents, card)
         SELECT $1, $2, id, cents, $4 FROM products WHERE id = $3
         ON CONFLICT (id) DO UPDATE SET id = excluded.id
         RETURNING *",
    );
    let query = query.bind(id).bind(&customer).bind(product).bind(&card);
    let row = query.try_map(Order::from_row).fetch_one(&shop.pool);
    let row = shop.postgres.run_borrowed(row);
    let mut order = row.bad_request_if(is_callers_fault).await?;
    if (&order.customer, order.product, &order.card) != (&customer, product, &card) {
        return Err(ApiError::Taken);
    }

    if order.status == "pending" {
        settle(&shop, &mut order).await?;
    }
    match order.status.as_str() {
        "paid" => Ok((StatusCode::OK, Json(order))),
        _ => Ok((StatusCode::PAYMENT_REQUIRED, Json(order))),
    }
}

pub(crate) async fn show(
    State(shop): State<Arc<Shop>>,
    Customer(customer): Customer,
    Path(id): Path<String>,
) -> Result<Json<Order>, ApiError> {
    let query = sqlx::query("SELECT * FROM orders WHERE id = $1 AND customer = $2");
    let query = query.bind(id).bind(customer).try_map(Order::from_row);
    let row = shop.postgres.run_borrowed(query.fetch_one(&shop.pool));
    Ok(Json(row.bad_request_if(is_callers_fault).await?))
}

/// Charges for a pending order, and saves what came of it. The provider charges once for a key.
async fn settle(shop: &Shop, order: &mut Order) -> Result<(), ApiError> {
    let charge = (shop.http.post(shop.charges_url.clone()))
        .header("idempotency-key", &order.id)
        .json(&json!({ "order": order.id, "cents": order.cents, "card": order.card }));
    // When charges must wait, one customer's flood of orders gets only its share.
    let for_customer = CallContext::current().with_tenant(&order.customer);
    let response = for_customer.run(async { shop.payments.send(charge).await });
    let status = match response.await?.status() {
        StatusCode::OK => "paid",
        StatusCode::PAYMENT_REQUIRED => "declined",
        other => return Err(ApiError::Provider(other)),
    };

    let query = sqlx::query("UPDATE orders SET status = $2 WHERE id = $1");
    let update = query.bind(&order.id).bind(status).execute(&shop.pool);
    shop.postgres.run_borrowed(update).await?;
    order.status = status.into();
    Ok(())
}

/// Settles, for ever, the orders that an outage left pending and that no client has sent again.
pub async fn settle_forgotten_orders(shop: Arc<Shop>) {
    // Patient calls wait for room, behind those of buyers.
    let patiently = CallContext::default().with_patience(Duration::from_secs(60));
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        // The commands log what went wrong, and the next round tries again.
        let _ = patiently.clone().run(settle_some(&shop)).await;
    }
}

async fn settle_some(shop: &Shop) -> Result<(), ApiError> {
    // In any order, so that those that always fail cannot hold up the rest.
    let query = sqlx::query(
        "SELECT * FROM orders WHERE status = 'pending' AND placed_at < now() - interval '10s'
         ORDER BY random() LIMIT 100",
    );
    let rows = query.try_map(Order::from_row).fetch_all(&shop.pool);
    let mut orders = shop.postgres.run_borrowed(rows).await?;
    let results = join_all(orders.iter_mut().map(|order| settle(shop, order))).await;
    results.into_iter().collect()
}
