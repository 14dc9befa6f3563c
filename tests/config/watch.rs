//! Following real files. When a change counts as settled is tested beside `Stillness`.

use std::{fs, path::PathBuf};

use tempfile::TempDir;
use tower_hystrix::{Command, Config, ConfigWatcher, Registry};

use crate::reports::*;

fn text(limit: usize) -> String {
    format!("hystrix.command.users.{LIMIT}: {limit}")
}

/// A file that sets the limit to 11, and a registry.
struct Site {
    folder: TempDir,
    file: PathBuf,
    registry: Registry,
    users: Command,
}

impl Site {
    fn new() -> Self {
        let (folder, registry) = (tempfile::tempdir().unwrap(), registry());
        let file = folder.path().join("app.yml");
        fs::write(&file, text(11)).unwrap();
        Self {
            users: registry.command("users"),
            folder,
            file,
            registry,
        }
    }

    fn config(&self) -> Config {
        Config::new().file(&self.file)
    }

    fn watch(&self, config: Config) -> ConfigWatcher {
        let watcher = self.registry.watch(config).unwrap();
        assert_eq!(self.limit(), 11);
        watcher
    }

    fn limit(&self) -> usize {
        self.users.snapshot().permit_limit
    }

    #[track_caller]
    fn wait_for(&self, limit: usize) {
        wait_until(|| self.limit() == limit);
    }
}

#[test]
fn a_rewrite_that_keeps_the_size_and_the_time_applies() {
    let site = Site::new();
    let modified = fs::metadata(&site.file).unwrap().modified().unwrap();
    let watcher = site.watch(site.config());

    fs::write(&site.file, text(12)).unwrap();
    let file = fs::File::options().write(true).open(&site.file).unwrap();
    file.set_modified(modified).unwrap();
    site.wait_for(12);
    watcher.stop();
}

#[test]
fn replacement_by_rename_applies_each_time() {
    let site = Site::new();
    let watcher = site.watch(site.config());
    for limit in [12, 13] {
        let new = site.folder.path().join("new");
        fs::write(&new, text(limit)).unwrap();
        fs::rename(&new, &site.file).unwrap();
        site.wait_for(limit);
    }
    watcher.stop();
}

#[cfg(unix)]
#[test]
fn a_config_maps_symlink_swap_applies() {
    use std::os::unix::fs::symlink;

    let site = Site::new();
    let at = |name: &str| site.folder.path().join(name);
    let publish = |limit| {
        let version = format!("..{limit}");
        fs::create_dir(at(&version)).unwrap();
        fs::write(at(&version).join("map.yml"), text(limit)).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish(11);
    symlink("..data/map.yml", at("map.yml")).unwrap();
    let watcher = site.watch(Config::new().file(at("map.yml")));

    publish(12);
    fs::remove_dir_all(at("..11")).unwrap();
    site.wait_for(12);
    watcher.stop();
}

#[test]
fn a_broken_empty_or_missing_file_keeps_the_last_good_settings_and_says_so() {
    let site = Site::new();
    let watcher = site.watch(site.config());
    let name = site.file.to_str().unwrap();
    let is_refused = |cause| {
        wait_until(|| is_logged(&["ERROR", "no setting has changed", name, cause]));
        assert_eq!(site.limit(), 11);
    };
    fs::write(&site.file, "").unwrap();
    is_refused("is now empty");
    fs::write(&site.file, text(12) + "\n  [").unwrap();
    is_refused("must be a whole number");
    fs::remove_file(&site.file).unwrap();
    is_refused("cannot be read");

    fs::write(&site.file, "# No settings, on purpose.").unwrap();
    site.wait_for(10);
    watcher.stop();
}

#[test]
fn the_whole_list_of_sources_is_loaded_again() {
    let site = Site::new();
    let overrides = site.folder.path().join("overrides.properties");
    fs::write(&overrides, "").unwrap();
    let pinned = [(format!("hystrix.command.ads.{LIMIT}"), 3)];
    let watcher = site.watch(site.config().file(&overrides).env().pairs(pinned));

    fs::write(&site.file, text(12)).unwrap();
    site.wait_for(12);
    fs::write(&overrides, text(13)).unwrap();
    site.wait_for(13);
    assert_eq!(site.registry.command("ads").snapshot().permit_limit, 3);
    watcher.stop();
}

#[test]
fn an_update_pushed_through_the_watcher_outlasts_a_change_to_a_file() {
    let site = Site::new();
    let watcher = site.watch(site.config());
    let pushed = |limit: &str| {
        site.config()
            .pairs([(format!("hystrix.command.ads.{LIMIT}"), limit)])
    };
    watcher.load(pushed("3")).unwrap();
    watcher.load(pushed("many")).unwrap_err();

    fs::write(&site.file, text(12)).unwrap();
    site.wait_for(12);
    assert_eq!(site.registry.command("ads").snapshot().permit_limit, 3);
    watcher.stop();
}

#[test]
fn a_first_load_that_fails_is_an_error() {
    let site = Site::new();
    fs::write(&site.file, text(0)).unwrap();
    assert!(site.registry.watch(site.config()).is_err());
}
