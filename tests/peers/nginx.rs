//! Debian's nginx on loopback, which is killed when its handle is dropped.

use std::{fs, path::PathBuf};

use tempfile::TempDir;
use tokio::{
    net::TcpSocket,
    process::{Child, Command},
};

use crate::{
    patience::wait_for,
    support::{clients::plain, programs::start},
};

pub struct Nginx {
    pub address: String,
    pub process: Child,
    folder: TempDir,
    _port: TcpSocket,
}

impl Nginx {
    pub async fn start() -> Self {
        // nginx cannot pick a free port. This holds one for it, and never listens.
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = port.local_addr().unwrap().to_string();

        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("files")).unwrap();
        let config = include_str!("nginx.conf").replace("ADDRESS", &address);
        fs::write(folder.path().join("nginx.conf"), config).unwrap();

        let process = start(
            Command::new("/usr/sbin/nginx")
                .args(["-c", "nginx.conf", "-p"])
                .arg(folder.path()),
        );
        let url = format!("http://{address}/caller");
        wait_for(true, async || plain().get(&url).send().await.is_ok()).await;
        Self {
            address,
            process,
            folder,
            _port: port,
        }
    }

    /// Where it keeps the file that it serves as `/name`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("files").join(name)
    }
}
