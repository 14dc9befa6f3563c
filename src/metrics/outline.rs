//! An error in words that this crate wrote, for a page that anyone may be able to see.
//!
//! No filter can find every secret or personal detail in another's text, so none of it is used.

use std::{error::Error as StdError, io, iter};

use super::cause::MOST_CAUSES;
use crate::error::{Error, Reason, Source};

/// Types that say nothing about the error in them.
const CONTAINERS: [&str; 4] = ["alloc::", "&", "anyhow::", "eyre::"];
const UNKNOWN: &str = "an error whose text is in the log";

/// What is known of why a call of `command` ended in `error`, without the text of its sources.
pub(super) fn outline_of(error: &Error, command: &str) -> String {
    let origin = ours_in(error).filter_map(Error::command).last();
    let words = match origin_of(error).reason() {
        Reason::Source(source) => outline_source(source),
        own => own.to_string(),
    };
    let words = words.strip_prefix("was ").unwrap_or(&words);
    match origin.filter(|&origin| origin != command) {
        Some(origin) => format!("`{}`: {words}", origin.escape_debug()),
        None => words.to_owned(),
    }
}

/// The innermost of this crate's errors in `error`.
pub(super) fn origin_of(error: &Error) -> &Error {
    ours_in(error).last().unwrap_or(error)
}

fn ours_in(error: &Error) -> impl Iterator<Item = &Error> {
    iter::successors(Some(error), |it| it.find_source::<Error>())
}

fn outline_source(source: &Source) -> String {
    let label = source.label;
    // The adapters write its text from a status or a code. This module cannot name their types.
    if label.starts_with("tower_hystrix::") && label.ends_with("::FailedResponse") {
        return source.get().to_string();
    }
    let is_telling = !CONTAINERS.iter().any(|it| label.starts_with(it));
    let mut parts = Vec::from_iter(is_telling.then(|| label.to_owned()));
    let causes = iter::successors(Some(source.get()), |&it| it.source());
    parts.extend(causes.take(MOST_CAUSES).filter_map(known_facts));
    parts.dedup();
    match parts.is_empty() {
        true => UNKNOWN.into(),
        false => parts.join(": "),
    }
}

/// The kind, status, code or host of an error of a well-known type.
fn known_facts(error: &(dyn StdError + 'static)) -> Option<String> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        let host = error.url().and_then(|url| url.host_str());
        let host = host.unwrap_or("the server");
        return Some(match error.status() {
            Some(status) => format!("{host} answered HTTP {status}"),
            None if error.is_connect() => format!("cannot connect to {host}"),
            None if error.is_timeout() => format!("the request to {host} timed out"),
            None => format!("the request to {host} failed"),
        });
    }
    #[cfg(feature = "tonic")]
    if let Some(status) = error.downcast_ref::<tonic::Status>() {
        return Some(format!("gRPC status {:?}", status.code()));
    }
    Some(error.downcast_ref::<io::Error>()?.kind().to_string())
}
