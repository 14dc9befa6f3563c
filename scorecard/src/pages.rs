//! Writes figures into the pages that show them.

use std::{fs, path::Path};

/// Replaces what stands between `<!-- scorecard: name -->` and the next `<!-- end -->`.
pub fn replace_part(page: &Path, name: &str, text: &str) -> Result<(), String> {
    let problem = |cause: String| format!("{}: {cause}", page.display());
    let old = fs::read_to_string(page).map_err(|error| problem(error.to_string()))?;
    let (open, close) = (format!("<!-- scorecard: {name} -->"), "<!-- end -->");
    let lacks = |marker: &str| problem(format!("{marker} is missing"));
    let (before, rest) = old.split_once(&open).ok_or_else(|| lacks(&open))?;
    let (_, after) = rest.split_once(close).ok_or_else(|| lacks(close))?;
    let new = format!("{before}{open}\n\n{text}\n{close}{after}");
    fs::write(page, new).map_err(|error| problem(error.to_string()))
}
