//! `nats-server` on loopback.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::Command;

use tempfile::{NamedTempFile, TempDir};

use crate::Process;

#[derive(Debug)]
pub struct Server {
    program: &'static str,
    process: Option<Process>,
    port: u16,
    arguments: Vec<String>,
    store: TempDir,
}

/// A port that is below those which the OS gives to outgoing connections, so that it stays free
/// while a server restarts.
pub fn free_port() -> u16 {
    let is_free = |&port: &u16| {
        // The UDP port of that number is kept as a claim, which tests in other processes see too.
        let claimed = UdpSocket::bind(("127.0.0.1", port)).map(std::mem::forget).is_ok();
        claimed && TcpListener::bind(("127.0.0.1", port)).is_ok()
    };
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).find(is_free).unwrap()
}

impl Server {
    pub async fn start(arguments: &[&str]) -> Self {
        Self::start_program("nats-server", arguments).await
    }

    async fn start_program(program: &'static str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|&it| it.to_owned()).collect();
        let mut this = Self {
            program,
            process: None,
            port: free_port(),
            arguments,
            store: TempDir::new().unwrap(),
        };
        this.restart().await;
        this
    }

    /// With JetStream, and with `settings` as its configuration file.
    pub async fn start_with(settings: &str) -> Self {
        Self::configure("nats-server", settings).await
    }

    /// The same in a version of 2.11 or later.
    pub async fn start_current_with(settings: &str) -> Self {
        Self::configure("nats-server-current", settings).await
    }

    async fn configure(program: &'static str, settings: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, settings).unwrap();
        let arguments = ["--jetstream", "--config", file.path().to_str().unwrap()];
        Self::start_program(program, &arguments).await
    }

    /// Servers that share their JetStream, in a version that does so safely.
    pub async fn start_three() -> Vec<Self> {
        let routes = [(); 3].map(|()| format!("nats://127.0.0.1:{}", free_port()));
        let mut servers = Vec::new();
        for (index, own) in routes.iter().enumerate() {
            let (name, all) = (format!("server-{index}"), routes.join(","));
            let names = ["--jetstream", "--name", &name, "--cluster_name", "test"];
            let arguments = [&names[..], &["--cluster", own, "--routes", &all]].concat();
            servers.push(Self::start_program("nats-server-current", &arguments).await);
        }
        servers
    }

    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    pub fn set_frozen(&self, frozen: bool) {
        self.process.as_ref().unwrap().set_frozen(frozen);
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it with the port and the disk that it had.
    pub async fn restart(&mut self) {
        self.kill();
        let mut command = Command::new(self.program);
        command
            .args(["--addr", "127.0.0.1", "--port", &self.port.to_string()])
            .args(&self.arguments);
        if self.arguments.iter().any(|it| it == "--jetstream") {
            command.arg("--store_dir").arg(self.store.path());
        }
        self.process.insert(Process::start(&mut command, false)).expect("Server is ready").await;
    }
}
