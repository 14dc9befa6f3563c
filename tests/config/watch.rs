//! Following real files. When a change counts as settled is tested beside `Stillness`.

use std::{fs, path::PathBuf};

use tempfile::TempDir;
use tower_hystrix::{Command, Config, ConfigWatcher, Registry};

use crate::reports::*;

fn text(limit: usize) -> String {
    format!("hystrix.command.users.{LIMIT}: {limit}")
}

/// A file that sets the limit to 11, and a registry.
struct WatchedFile {
    folder: TempDir,
    file: PathBuf,
    registry: Registry,
    users: Command,
}

impl WatchedFile {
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
    let watched = WatchedFile::new();
    let modified = fs::metadata(&watched.file).unwrap().modified().unwrap();
    let watcher = watched.watch(watched.config());

    fs::write(&watched.file, text(12)).unwrap();
    let file = fs::File::options().write(true).open(&watched.file).unwrap();
    file.set_modified(modified).unwrap();
    watched.wait_for(12);
    watcher.stop();
}

#[test]
fn replacement_by_rename_applies_each_time() {
    let watched = WatchedFile::new();
    let watcher = watched.watch(watched.config());
    for limit in [12, 13] {
        let new = watched.folder.path().join("new");
        fs::write(&new, text(limit)).unwrap();
        fs::rename(&new, &watched.file).unwrap();
        watched.wait_for(limit);
    }
    watcher.stop();
}

#[cfg(unix)]
#[test]
fn a_config_maps_symlink_swap_applies() {
    use std::os::unix::fs::symlink;

    let watched = WatchedFile::new();
    let at = |name: &str| watched.folder.path().join(name);
    let publish = |limit| {
        let version = format!("..{limit}");
        fs::create_dir(at(&version)).unwrap();
        fs::write(at(&version).join("map.yml"), text(limit)).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish(11);
    symlink("..data/map.yml", at("map.yml")).unwrap();
    let watcher = watched.watch(Config::new().file(at("map.yml")));

    publish(12);
    fs::remove_dir_all(at("..11")).unwrap();
    watched.wait_for(12);
    watcher.stop();
}

#[test]
fn a_broken_empty_or_missing_file_keeps_the_last_good_settings_and_says_so() {
    let watched = WatchedFile::new();
    let watcher = watched.watch(watched.config());
    let name = watched.file.to_str().unwrap();
    let is_refused = |cause| {
        wait_until(|| is_logged(&["ERROR", "no setting has changed", name, cause]));
        assert_eq!(watched.limit(), 11);
    };
    fs::write(&watched.file, "").unwrap();
    is_refused("is now empty");
    fs::write(&watched.file, text(12) + "\n  [").unwrap();
    is_refused("must be a whole number");
    fs::remove_file(&watched.file).unwrap();
    is_refused("cannot be read");

    fs::write(&watched.file, "# No settings, on purpose.").unwrap();
    watched.wait_for(10);
    watcher.stop();
}

#[test]
fn the_whole_list_of_sources_is_loaded_again() {
    let watched = WatchedFile::new();
    let overrides = watched.folder.path().join("overrides.properties");
    fs::write(&overrides, "").unwrap();
    let pinned = [(format!("hystrix.command.ads.{LIMIT}"), 3)];
    let watcher = watched.watch(watched.config().file(&overrides).env().pairs(pinned));

    fs::write(&watched.file, text(12)).unwrap();
    watched.wait_for(12);
    fs::write(&overrides, text(13)).unwrap();
    watched.wait_for(13);
    assert_eq!(watched.registry.command("ads").snapshot().permit_limit, 3);
    watcher.stop();
}

#[test]
fn an_update_pushed_through_the_watcher_outlasts_a_change_to_a_file() {
    let watched = WatchedFile::new();
    let watcher = watched.watch(watched.config());
    let pushed = |limit: &str| {
        watched
            .config()
            .pairs([(format!("hystrix.command.ads.{LIMIT}"), limit)])
    };
    watcher.load(pushed("3")).unwrap();
    watcher.load(pushed("many")).unwrap_err();

    fs::write(&watched.file, text(12)).unwrap();
    watched.wait_for(12);
    assert_eq!(watched.registry.command("ads").snapshot().permit_limit, 3);
    watcher.stop();
}

#[test]
fn a_first_load_that_fails_is_an_error() {
    let watched = WatchedFile::new();
    fs::write(&watched.file, text(0)).unwrap();
    assert!(watched.registry.watch(watched.config()).is_err());
}
