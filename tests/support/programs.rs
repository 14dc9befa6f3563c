//! Starts real programs, the gateway among them. Each is killed when its handle is dropped.

use std::{fs, path::PathBuf, process::Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
    sync::OnceCell,
};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn start(command: &mut Command) -> Child {
    let child = command.kill_on_drop(true).spawn();
    child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

/// The first address on each of the first `N` lines that `announces` one. The rest is read and dropped.
pub async fn addresses<const N: usize>(
    output: impl AsyncRead + Send + Unpin + 'static,
    announces: fn(&str) -> bool,
) -> [String; N] {
    let (mut lines, mut found) = (BufReader::new(output).lines(), Vec::new());
    while found.len() < N {
        let line = lines
            .next_line()
            .await
            .unwrap()
            .expect("it ended before it was ready");
        if let Some((_, rest)) = line.split_once("127.0.0.1:").filter(|_| announces(&line)) {
            let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
            found.push(format!("127.0.0.1:{port}"));
        }
    }
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    found.try_into().unwrap()
}

pub struct Gateway {
    pub proxy: String,
    pub admin: String,
    pub process: Child,
    _folder: TempDir,
}

impl Gateway {
    pub async fn build() -> PathBuf {
        let arguments = "build --all-features --example gateway --message-format json";
        let mut cargo = Command::new(env!("CARGO"));
        let output = cargo
            .args(arguments.split(' '))
            .current_dir(ROOT)
            .output()
            .await
            .unwrap();
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let mut built =
            messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
        built
            .next()
            .unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    pub async fn start(upstream: &str, properties: &str) -> Self {
        static PROGRAM: OnceCell<PathBuf> = OnceCell::const_new();
        let folder = TempDir::new().unwrap();
        let config = folder.path().join("gateway.properties");
        fs::write(&config, properties).unwrap();
        let config = (!properties.is_empty()).then(|| format!("--config={}", config.display()));
        let mut process = start(
            Command::new(PROGRAM.get_or_init(Self::build).await)
                .args(["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
                .args(["--upstream", &format!("http://{upstream}")])
                .args(config)
                .stdout(Stdio::piped()),
        );
        let [proxy, admin] = addresses(process.stdout.take().unwrap(), |_| true).await;
        Self {
            proxy,
            admin,
            process,
            _folder: folder,
        }
    }
}
