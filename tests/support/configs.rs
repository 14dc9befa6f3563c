//! Configuration from text.

use tower_hystrix::{Config, ConfigFormat, Registry};

pub fn yaml(text: &str) -> Config {
    Config::new().text("app.yml", ConfigFormat::Yaml, text)
}

pub fn properties(text: &str) -> Config {
    Config::new().text("app.properties", ConfigFormat::Properties, text)
}

pub fn toml(text: &str) -> Config {
    Config::new().text("app.toml", ConfigFormat::Toml, text)
}

/// Loads `text` as a file of properties, which must have no errors.
#[track_caller]
pub fn load(registry: &Registry, text: &str) {
    registry.load(&properties(text)).unwrap();
}
