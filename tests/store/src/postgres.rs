//! A Postgres server of the test's own, on loopback.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use callboard_cluster_tests::{Process, free_port};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// Has `command` run as nobody, if it would be root, whom Postgres refuses and no permission stops.
pub fn give_up_root(command: &mut Command) -> &mut Command {
    if Uid::effective().is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

#[derive(Debug)]
pub struct Database {
    server: Option<Process>,
    port: u16,
    folder: TempDir,
}

impl Database {
    pub async fn start() -> Self {
        let mut this = Self { server: None, port: free_port(), folder: TempDir::new().unwrap() };
        if Uid::effective().is_root() {
            std::os::unix::fs::chown(this.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        this.run("initdb", "--pgdata data --username test --auth trust --no-sync --locale C");
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout data/server.key";
        let name =
            "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        this.run("openssl", &format!("req -x509 {key} {name} -out data/server.crt"));
        this.restart().await;
        this
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let debians = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debians = debians.map(|version| version.path().join("bin").join(program));
        let mut command =
            Command::new(debians.filter(|it| it.exists()).max().unwrap_or(program.into()));
        give_up_root(command.args(arguments.split(' ')).current_dir(&self.folder));
        command
    }

    fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program, arguments).output();
        let output = output.expect("`scripts/test` obtains what the tests need");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    /// Ends it as a crash would, with no checkpoint.
    pub async fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            self.quit();
            server.expect("is shut down").await;
        }
    }

    fn quit(&self) {
        let pid =
            fs::read_to_string(self.folder.path().join("data/postmaster.pid")).unwrap_or_default();
        if let Some(Ok(pid)) = pid.lines().next().map(str::parse) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGQUIT);
        }
    }

    pub async fn restart(&mut self) {
        self.crash().await;
        // The machine itself does not crash here, so syncing would only take time.
        let settings = "-h 127.0.0.1 -c unix_socket_directories= -c ssl=on -c fsync=off";
        let mut command = self.command("postgres", &format!("-D data -p {} {settings}", self.port));
        self.server.insert(Process::start(&mut command, false)).expect("ready to accept").await;
    }
}

impl Drop for Database {
    /// So that it frees its shared memory, which a kill would leave behind.
    fn drop(&mut self) {
        if let Some(mut server) = self.server.take() {
            self.quit();
            let end =
                std::pin::pin!(tokio::task::coop::unconstrained(server.expect("is shut down")));
            futures::executor::block_on(end);
        }
    }
}
