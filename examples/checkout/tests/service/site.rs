//! The four processes, on loopback and in a temporary folder.

use std::{
    collections::HashMap,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use redis::aio::MultiplexedConnection;
use sqlx::PgPool;
use tempfile::TempDir;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep},
};

const READY: &str = "ready to accept connections";

/// A busy machine can make any call slow. So these get a minute, unless a test is about their timeout.
const COMMANDS: [&str; 5] = ["api", "postgres", "redis", "payments", "passwords"];

/// A line for [`Site::configure`].
pub fn timeout_line(command: &str, millis: u32) -> String {
    format!("hystrix.command.{command}.execution.isolation.thread.timeoutInMilliseconds={millis}\n")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Postgres,
    Redis,
    Provider,
    Checkout,
}

impl Part {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct Site {
    pub port: u16,
    folder: TempDir,
    running: HashMap<Part, Child>,
    _alone: MutexGuard<'static, ()>,
}

impl Site {
    pub async fn whole() -> Self {
        Self::of(&[Part::Postgres, Part::Redis, Part::Provider, Part::Checkout]).await
    }

    pub async fn of(parts: &[Part]) -> Self {
        // One test's load must not be another's latency.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let mut site = Self {
            _alone: ONE_AT_A_TIME.lock().await,
            port: five_free_ports(),
            folder: TempDir::new().unwrap(),
            running: HashMap::new(),
        };
        site.write_properties(&[], "");
        for &part in parts {
            site.start(part).await;
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Leaves the commands in `timed` their own timeouts, adds `lines`, and waits until that applies.
    pub async fn configure(&self, timed: &[&str], lines: &str) {
        let loads = || (self.log(Part::Checkout).matches("configuration loaded")).count();
        let before = loads();
        self.write_properties(timed, lines);
        eventually("the file is reloaded", async || loads() > before).await;
    }

    fn write_properties(&self, timed: &[&str], lines: &str) {
        let mut text = fs::read_to_string("hystrix.properties").unwrap();
        // A key may stand only once.
        for (key, _) in lines.lines().filter_map(|line| line.split_once('=')) {
            text = text.replace(key, &format!("#{key}"));
        }
        let untimed = COMMANDS.iter().filter(|command| !timed.contains(command));
        text.extend(untimed.map(|command| timeout_line(command, 60_000)));
        fs::write(self.path("draft"), text + lines).unwrap();
        fs::rename(self.path("draft"), self.path("hystrix.properties")).unwrap();
    }

    /// `./run PORT`, which writes to the log of `part`.
    pub fn script(&self, part: Part) -> Command {
        let log = File::create(self.path(&format!("{}.log", part.name()))).unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_checkout")).parent().unwrap();
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/run"));
        script
            .arg(self.port.to_string())
            .env("CHECKOUT_PROGRAMS", programs)
            .env("HYSTRIX_FILE", self.path("hystrix.properties"))
            .env("RUST_LOG", "info")
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        script
    }

    pub async fn start(&mut self, part: Part) {
        let mut script = self.script(part);
        script.arg(self.folder.path()).arg(part.name());
        self.launch(part, script).await;
    }

    pub async fn launch(&mut self, part: Part, mut script: Command) {
        self.running.insert(part, script.spawn().unwrap());
        eventually(&format!("{part:?} is ready"), async || {
            let exit = self.running.get_mut(&part).unwrap().try_wait().unwrap();
            assert_eq!(exit, None, "{}", self.log(part));
            self.log(part).to_lowercase().contains(READY)
        })
        .await;
    }

    pub fn freeze(&self, part: Part) {
        // The parent first, so that it makes no more children.
        signal("STOP", &[self.pid(part)]);
        signal("STOP", &self.family(part));
    }

    pub fn thaw(&self, part: Part) {
        signal("CONT", &self.family(part));
    }

    pub fn kill(&mut self, part: Part) {
        self.freeze(part);
        signal("KILL", &self.family(part));
        self.running.remove(&part).unwrap().wait().unwrap();
    }

    /// Asks `part` to stop, as a deployment does.
    pub async fn terminate(&mut self, part: Part) -> ExitStatus {
        signal("TERM", &[self.pid(part)]);
        let child = self.running.get_mut(&part).unwrap();
        eventually("it has stopped", async || {
            child.try_wait().unwrap().is_some()
        })
        .await;
        self.running.remove(&part).unwrap().wait().unwrap()
    }

    pub fn log(&self, part: Part) -> String {
        fs::read_to_string(self.path(&format!("{}.log", part.name()))).unwrap_or_default()
    }

    pub async fn database(&self) -> PgPool {
        PgPool::connect(&self.database_url()).await.unwrap()
    }

    pub fn database_url(&self) -> String {
        let (password, port) = (self.password(), self.port + 2);
        format!("postgres://shop:{password}@127.0.0.1:{port}/postgres")
    }

    pub async fn redis(&self) -> MultiplexedConnection {
        let url = format!("redis://:{}@127.0.0.1:{}", self.password(), self.port + 3);
        let client = redis::Client::open(url).unwrap();
        client.get_multiplexed_async_connection().await.unwrap()
    }

    /// The order and the cents of each charge that the provider has made.
    pub fn charges(&self) -> Vec<(String, i64)> {
        let ledger = fs::read_to_string(self.path("ledger")).unwrap();
        let charge = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            (words[1].to_owned(), words[2].parse().unwrap())
        };
        ledger.lines().map(charge).collect()
    }

    fn password(&self) -> String {
        fs::read_to_string(self.path("password")).unwrap()
    }

    fn pid(&self, part: Part) -> String {
        self.running[&part].id().to_string()
    }

    /// PostgreSQL's processes are each in a group of their own, so they are found by their parent.
    fn family(&self, part: Part) -> Vec<String> {
        let pid = self.pid(part);
        let children = Command::new("pgrep").args(["-P", &pid]).output().unwrap();
        let children = String::from_utf8(children.stdout).unwrap();
        children.lines().map(String::from).chain([pid]).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The service's log:\n{}", self.log(Part::Checkout));
        }
        for part in [Part::Checkout, Part::Provider, Part::Redis, Part::Postgres] {
            let is_running = |child: &mut Child| matches!(child.try_wait(), Ok(None));
            if self.running.get_mut(&part).is_some_and(is_running) {
                self.thaw(part);
                // Killed outright, PostgreSQL would leave its shared memory behind.
                let name = if part == Part::Postgres {
                    "QUIT"
                } else {
                    "TERM"
                };
                signal(name, &[self.pid(part)]);
                let _ = self.running.get_mut(&part).unwrap().wait();
            }
        }
    }
}

/// A child may have ended meanwhile, so `kill`'s own result says nothing.
fn signal(name: &str, pids: &[String]) {
    let mut kill = Command::new("kill");
    kill.args(["-s", name]).args(pids).output().unwrap();
}

/// They are below the ports of outgoing connections, which could take one while its server is down.
fn five_free_ports() -> u16 {
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..100)
        .map(|attempt| 20_000 + (RandomState::new().hash_one(attempt) % 10_000) as u16)
        .find(|&first| (first..first + 5).all(is_free))
        .expect("no five ports are free")
}

pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(120);
    while !is_so().await {
        assert!(Instant::now() < limit, "waited in vain until {what}");
        sleep(Duration::from_millis(50)).await;
    }
}
