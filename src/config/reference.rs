//! Writes `docs/properties.md` from the table of settings, and fails when the page is stale.

use std::{env, fs};

use super::values::MAX_TIME_UNITS;
use crate::settings::{Kind, Property, Section, Standing, Value, table};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/properties.md");
const REWRITE: &str = "UPDATE_DOCS=1 cargo test --features config --lib reference";
const LINKS: &str = "
[commands#ranking-and-live-changes]: commands.md#ranking-and-live-changes
[configuration]: configuration.md
";

fn page() -> String {
    let mut page = format!(
        "<!-- Written from src/settings/table by `{REWRITE}`. -->

# Properties

Every setting, by its name in a [configuration file][configuration] and its method in code. All
of them can change while the service runs. A property marked † is one that Hystrix lacks. Numbers
and times are whole, and at most {MAX_TIME_UNITS}; a time's unit is in its name.

A *key* is the name of one command, thread pool or collapser, and the key `default` stands for all of
them. A key's own property outranks code, code outranks the key `default`, and that outranks the default
given here. The keys of a keyed layer also [inherit from their group][commands#ranking-and-live-changes].
"
    );
    for section in Section::ALL {
        let title = match section {
            Section::Command => "Commands",
            Section::ThreadPool => "Thread pools",
            Section::Collapser => "Collapsers",
        };
        let prefix = format!("hystrix.{}.<key>.", section.name());
        page += &chapter(title, &prefix, &section.properties().collect::<Vec<_>>());
    }
    page + &chapter("The whole registry", "hystrix.", table::STREAM) + LINKS
}

fn chapter(title: &str, prefix: &str, properties: &[&Property]) -> String {
    let (moot, in_force): (Vec<&Property>, _) = properties
        .iter()
        .partition(|property| property.standing == Standing::Moot);
    let mut chapter = format!(
        "\n## {title}\n\nEach name follows `{prefix}`\n\n\
         | property | in code | values | default | meaning |\n|---|---|---|---|---|\n"
    );
    chapter.extend(in_force.into_iter().map(row));
    if !moot.is_empty() {
        chapter += "\nHystrix has these too. They are accepted with a note, and have no effect.\n\n\
                    | property | why |\n|---|---|\n";
        let row = |property: &Property| format!("| `{}` | {} |\n", property.name, property.about);
        chapter.extend(moot.into_iter().map(row));
    }
    chapter
}

fn row(property: &Property) -> String {
    let Property { name, about, .. } = property;
    let mark = if property.standing == Standing::Extra {
        " †"
    } else {
        ""
    };
    let method = property.method.map(|method| format!("`{method}`"));
    let values = match property.kind {
        Kind::Flag => "`true`, `false`".into(),
        Kind::Number { min, max } if max < MAX_TIME_UNITS => format!("{min} to {max}"),
        Kind::Number { min, .. } => format!("{min} or more"),
        Kind::Time { may_be_zero, .. } => format!("{} or more", u8::from(!may_be_zero)),
        Kind::Isolation => "`THREAD`, `SEMAPHORE`".into(),
        Kind::Text => "text".into(),
    };
    let default = match &property.default {
        Value::Unset | Value::Isolation(_) => "unset".into(),
        value => format!("`{}`", property.spell(value)),
    };
    let method = method.unwrap_or_default();
    format!("| `{name}`{mark} | {method} | {values} | {default} | {about} |\n")
}

#[test]
fn the_page_matches_the_table() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    let written = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    assert!(written == page(), "{PAGE} is stale; run `{REWRITE}`");
}
