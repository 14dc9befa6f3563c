//! The cloud platform that Spring would find itself on.

use crate::config::{
    Diagnostic, Severity, entry::relaxed, names::environment::Variables, placeholders::Placeholders,
};

const OVERRIDE: &str = "spring.main.cloud-platform";

/// An environment variable that gives a platform away, in the order that Spring looks for them.
const SIGNS: [(&str, &str); 7] = [
    ("VCAP_APPLICATION", "cloudfoundry"),
    ("VCAP_SERVICES", "cloudfoundry"),
    ("DYNO", "heroku"),
    ("HC_LANDSCAPE", "sap"),
    ("NOMAD_ALLOC_ID", "nomad"),
    ("KUBERNETES_SERVICE_HOST", "kubernetes"),
    ("WEBSITE_SITE_NAME", "azureappservice"),
];

/// Its relaxed name, or `none`.
pub(super) fn active(
    values: &mut Placeholders<'_>,
    variables: &Variables,
) -> Result<String, Diagnostic> {
    if let Some((_, name)) = values.variable(OVERRIDE) {
        return Ok(relaxed(name.trim()));
    }
    if let Some(entry) = values.entry(OVERRIDE) {
        let error = |message| Diagnostic::about(Severity::Error, entry, message);
        return Ok(relaxed(values.fill(entry).map_err(error)?.trim()));
    }
    let found = SIGNS.iter().find(|(sign, _)| variables.contains_key(*sign));
    Ok(found.map_or("none", |(_, platform)| platform).into())
}
