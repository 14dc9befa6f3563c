use std::time::Duration;

use super::{MILLIS, MILLIS_OR_ZERO, at_least, millis};
use crate::settings::{Kind, Value};

properties! { RETRY, retry_setters;
    /// How many times the command's retry policy tries a call again.
    Extra MAX_RETRIES fn max_retries: u32 = "retry.maxRetries", at_least(0), Value::Number(2);
    /// The longest wait before a first retry. Each wait is random, and its bound doubles each time.
    Extra RETRY_BACKOFF fn retry_backoff: Duration =
        "retry.backoffInMilliseconds", MILLIS_OR_ZERO, millis(50);
    /// The longest wait before any retry. A `Retry-After` beyond it ends the retries.
    Extra MAX_RETRY_BACKOFF fn max_retry_backoff: Duration =
        "retry.maxBackoffInMilliseconds", MILLIS, millis(5000);
    /// How many retries each 100 calls pay for. One retry a second is allowed on top.
    Extra RETRY_BUDGET fn retry_budget_percentage: u32 =
        "retry.budgetPercentage", Kind::Number { min: 0, max: 100 }, Value::Number(20);
}
