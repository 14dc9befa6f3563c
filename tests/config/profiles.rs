//! Spring's profiles.

use tower_hystrix::{
    Config,
    Severity::{Error, Note, Warning},
};

use crate::reports::*;

/// The size is 2 if the second document, which begins with `condition`, is in force.
fn documents(head: &str, condition: &str) -> Config {
    yaml(&format!("{SIZE}: 1\n{head}\n---\n{condition}\n{SIZE}: 2"))
}

#[test]
fn a_document_is_in_force_when_its_condition_holds() {
    for (condition, profiles, size_in_force) in [
        ("spring.profiles: prod", "", "1"),
        ("spring.profiles: prod", "prod", "2"),
        ("spring.profiles: prod", "Prod", "1"),
        (
            "spring: {config: {activate: {on-profile: prod}}}",
            "dev, prod",
            "2",
        ),
        ("spring.config.activate.onProfile: prod", "dev", "1"),
        ("spring.profiles: dev, prod", "prod", "2"),
        ("spring.profiles: [dev, prod]", "prod", "2"),
        ("spring.profiles: default", "", "2"),
        ("spring.profiles: default", "prod", "1"),
        ("spring.profiles: '!prod'", "dev", "2"),
        ("spring.profiles: !prod", "prod", "1"),
        ("spring.profiles: a & (b | !c)", "a", "2"),
        ("spring.profiles: a & (b | !c)", "a,c", "1"),
        (
            "spring.config.activate.on-cloud-platform: mainframe",
            "",
            "1",
        ),
        ("spring.profiles:", "", "2"),
    ] {
        let config = documents("", condition).profile(profiles);
        assert_eq!(size(&config), size_in_force, "{condition} under {profiles}");
        assert_clean(&config);
    }
}

#[test]
fn the_files_choose_unless_the_caller_does() {
    for head in [
        "spring.profiles.active: prod",
        "spring.profiles.active: [eu, prod]",
        "spring.profiles.active: ${t.unset:prod}",
        "spring.profiles.default: prod",
        "spring.profiles: {active: live, group.live: [eu, prod]}",
        "spring.profiles.active: live\n---\nspring.profiles: live\nspring.profiles.include: prod",
    ] {
        let config = documents(head, "spring.profiles: prod");
        assert_eq!(size(&config), "2", "{head}");
        assert_eq!(size(&config.profile("dev")), "1", "{head}");
    }
    let later = documents("spring.profiles.active: dev", "spring.profiles: prod");
    assert_eq!(
        size(&later.pairs([("spring.profiles.active", "prod")])),
        "2"
    );
}

#[test]
fn the_cloud_platform_can_be_named() {
    for (named, wanted, size_in_force) in [
        ("kubernetes", "kubernetes", "2"),
        ("CLOUD_FOUNDRY", "cloud-foundry", "2"),
        ("${t.unset:heroku}", "heroku", "2"),
        ("heroku", "kubernetes", "1"),
        ("none", "kubernetes", "1"),
    ] {
        let config = documents(
            &format!("spring.main.cloud-platform: {named}"),
            &format!("spring.config.activate.on-cloud-platform: {wanted}"),
        );
        assert_eq!(size(&config), size_in_force, "{wanted} on {named}");
    }
}

#[test]
fn properties_have_documents_too() {
    let config = properties(&format!(
        "{SIZE}=1\n#---\nspring.config.activate.on-profile=prod\n{SIZE}=2"
    ));
    assert_eq!([size(&config), size(&config.profile("prod"))], ["1", "2"]);
}

#[test]
fn dashes_beside_a_comment_are_a_comment() {
    let condition = "spring.config.activate.on-profile=prod";
    let config = |gap: &str| properties(&format!("{SIZE}=1\n#---\n{condition}\n{gap}\n{SIZE}=2"));
    for gap in ["#---", "!---", "# a\n\n#---\n", "! a\n#---", "#---\n#---"] {
        assert_eq!(size(&config(gap)), "2", "{gap}");
        assert_clean(&config(gap));
    }
    for (gap, line) in [
        ("# a\n#---", 5),
        ("#---\n# a", 4),
        ("#---\n\n# a", 4),
        ("#---\n! a", 4),
        ("!---\n# a", 4),
    ] {
        assert_eq!(size(&config(gap)), "1", "{gap}");
        assert_one(&config(gap), Warning, line, "does not begin a new document");
    }
    assert_clean(&properties(&format!("a=1\n#---\n# Pools\n#---\n{SIZE}=2")));
}

/// The size that wins among documents with these conditions, which set it to 1, 2 and so on.
fn winner(head: &str, key: &str, conditions: &[&str]) -> String {
    let document = |(condition, n)| format!("---\n{key}: {condition}\n{SIZE}: {n}\n");
    let documents: String = conditions.iter().zip(1..).map(document).collect();
    size(&yaml(&format!("{head}\n{documents}")))
}

#[test]
fn the_old_key_ranks_documents_as_spring_boot_2_3_and_the_new_one_by_position() {
    let nested = "spring.profiles.active: a,c\n---\nspring.profiles: a\nspring.profiles.include: b";
    assert_eq!(winner(nested, "spring.profiles", &["b", "a"]), "1");
    assert_eq!(winner(nested, "spring.profiles", &["c", "b"]), "1");

    let head = "spring.profiles: {active: 'a,b', include: base}";
    for (conditions, old) in [
        (["a", ""], "1"),
        (["b", "a"], "1"),
        (["a", "b"], "2"),
        (["a", "a"], "2"),
        (["a", "base"], "1"),
        (["base, b", "a"], "1"),
        (["'!c'", ""], "1"),
        (["base", "a & b"], "1"),
        (["'!c'", "'!d'"], "1"),
    ] {
        let keys = ["spring.profiles", "spring.config.activate.on-profile"];
        let winners = keys.map(|key| winner(head, key, &conditions));
        assert_eq!(winners, [old, "2"], "{conditions:?}");
    }
}

#[test]
fn a_later_source_outranks_a_profiles_document() {
    let config = documents("", "spring.profiles: prod").profile("prod");
    assert_eq!(size(&config.pairs([(SIZE, 3)])), "3");
}

#[test]
fn an_included_profile_ends_the_default_one() {
    let config = documents("spring.profiles.include: eu", "spring.profiles: default");
    assert_eq!(size(&config), "1");
}

#[test]
fn a_dormant_document_gives_no_values_and_no_errors() {
    let config = yaml(&format!(
        "{SIZE}: ${{t.a:1}}\n---\nspring.profiles: prod\nt.a: many"
    ));
    assert_eq!(size(&config), "1");
    assert_one(&config.profile("prod"), Error, 1, "whole number");
}

#[test]
fn keys_that_are_all_dormant_are_a_warning() {
    assert_one(
        &yaml(&format!("spring.profiles: local\n{SIZE}: 2")),
        Warning,
        2,
        "not active",
    );
}

#[test]
fn a_fault_in_the_profiles_is_an_error_only_if_they_matter() {
    let token = "spring.profiles.active: '@env@'";
    assert_one(
        &documents(token, "spring.profiles: prod"),
        Error,
        2,
        "Maven",
    );
    assert_eq!(size(&documents(token, "")), "2");
    for condition in ["a & b | c", "(a", "a &"] {
        let config = documents("", &format!("spring.profiles: {condition}"));
        assert_one(&config, Error, 4, "not a condition");
    }
}

#[test]
fn a_profiles_own_file_that_is_not_listed_is_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let [base, prod] = ["app.yml", "app-prod.yml"].map(|name| folder.path().join(name));
    std::fs::write(&base, format!("{SIZE}: 1")).unwrap();
    std::fs::write(&prod, format!("{SIZE}: 2")).unwrap();

    let config = Config::new().file(base);
    assert_clean(&config);
    let config = config.profile("prod");
    assert!(
        all(&config, Warning)[0]
            .message
            .contains("`app-prod.yml` beside it")
    );
    assert_clean(&config.file(prod));
}

#[test]
fn a_profile_that_chooses_no_document_is_noted() {
    let text = format!("{SIZE}: 3\n---\nspring.profiles: prod\n{SIZE}: 30");
    assert_one(&yaml(&text).profile("prdo"), Note, 4, "not in force");
    assert_eq!(diagnostics(&yaml(&text).profile("prod")).len(), 0);
}

#[test]
fn a_profiles_file_in_another_format_is_not_left_out_in_silence() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("application.yml");
    std::fs::write(&file, format!("{SIZE}: 3")).unwrap();
    std::fs::write(
        folder.path().join("application-prod.properties"),
        format!("{SIZE}=30"),
    )
    .unwrap();
    let found = diagnostics(&tower_hystrix::Config::new().file(file).profile("prod"));
    assert!(
        found[0]
            .message
            .contains("`application-prod.properties` beside it")
    );
}
