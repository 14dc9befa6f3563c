//! The list of sources, and reading them.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{self, Path, PathBuf},
    sync::Arc,
};

use super::{ConfigError, ConfigFormat, format::MAX_FILE_BYTES, load, report::ConfigReport};

/// Where settings come from: a list of sources, of which the later win.
///
/// Give it to [`Registry::load`](crate::Registry::load) or
/// [`Registry::watch`](crate::Registry::watch). Nothing is read before that.
///
/// ```no_run
/// use tower_hystrix::{Config, Registry};
///
/// let registry = Registry::new();
/// registry.load(&Config::new().file("application.yml").profile("prod").env())?;
/// # Ok::<_, tower_hystrix::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    pub(super) sources: Vec<ConfigInput>,
    pub(super) profiles: Vec<String>,
    pub(super) strict: bool,
}

#[derive(Clone)]
pub(super) enum ConfigInput {
    /// The path as it was given, and one that survives a change of the working directory.
    File(Arc<str>, PathBuf),
    Text(Arc<str>, ConfigFormat, Arc<str>),
    Pairs(Arc<[(String, String)]>),
    Environment,
}

/// What each file held at one moment, in the order of the sources.
pub(super) type Files = Vec<Result<Vec<u8>, String>>;

impl Config {
    /// No sources: every setting is Hystrix's default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, whose name ends in `.yml`, `.yaml`, `.properties` or `.toml`.
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let absolute = path::absolute(path).unwrap_or_else(|_| path.into());
        self.with(ConfigInput::File(path.to_string_lossy().into(), absolute))
    }

    /// Adds the text of a file, as a configuration server sends it. Diagnostics call it `name`,
    /// and add a line number unless `name` is a command-line flag such as `--adaptive`.
    pub fn text(
        self,
        name: impl Into<Arc<str>>,
        format: ConfigFormat,
        text: impl Into<Arc<str>>,
    ) -> Self {
        self.with(ConfigInput::Text(name.into(), format, text.into()))
    }

    /// Adds properties by their full names, such as `("hystrix.threadpool.default.coreSize", 20)`.
    pub fn pairs(
        self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl ToString)>,
    ) -> Self {
        let pairs = pairs.into_iter().map(|(n, v)| (n.into(), v.to_string()));
        self.with(ConfigInput::Pairs(pairs.collect()))
    }

    /// Adds environment variables such as `HYSTRIX_THREADPOOL_DEFAULT_CORESIZE`, and those of
    /// Zuul's and Ribbon's that set Hystrix's values, such as `ZUUL_SEMAPHORE_MAXSEMAPHORES`.
    ///
    /// Placeholders and `SPRING_PROFILES_ACTIVE` are read from the environment even without this.
    pub fn env(self) -> Self {
        self.with(ConfigInput::Environment)
    }

    /// Activates a Spring profile, or several with commas between them, in place of
    /// `spring.profiles.active`.
    pub fn profile(mut self, profile: impl Into<String>) -> Self {
        self.profiles.push(profile.into());
        self
    }

    /// Whether warnings are errors.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Reads the sources and says what they come to, without applying them.
    ///
    /// # Errors
    ///
    /// If a source cannot be read or parsed, or a value is bad.
    pub fn check(&self) -> Result<ConfigReport, ConfigError> {
        load::load(self, &self.read_files())
    }

    fn with(mut self, source: ConfigInput) -> Self {
        self.sources.push(source);
        self
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(|source| match source {
            ConfigInput::File(_, path) => Some(&**path),
            _ => None,
        })
    }

    pub(super) fn read_files(&self) -> Files {
        let read = |path| read(path).map_err(|error| error.to_string());
        self.paths().map(read).collect()
    }
}

/// Reads no more than it takes to see that a file is too large.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe could block for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    file.take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl ConfigInput {
    pub(super) fn name(&self) -> Arc<str> {
        match self {
            Self::File(name, _) | Self::Text(name, ..) => name.clone(),
            Self::Pairs(_) => "pairs".into(),
            Self::Environment => "environment".into(),
        }
    }
}

/// Only the name, since the contents may hold passwords.
impl fmt::Debug for ConfigInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
