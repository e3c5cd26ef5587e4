//! A server and workers on this machine. In a real cluster, a service manager would run them.
//!
//! Each is this program again, in a role that ends when its standard input closes. So none is left
//! behind, however the first process ends.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use callboard::cluster::NodeOptions;

use crate::hasher::Hasher;
use crate::output::complain;

pub(crate) const WORKERS: usize = 2;

/// `server`, or a worker's way to the server: its address and token.
const ROLE: &str = "CLUSTER_CHECKSUM_ROLE";

pub(crate) struct LocalCluster {
    access: String,
    children: Vec<Child>,
}

impl LocalCluster {
    pub(crate) fn start() -> io::Result<Self> {
        let mut this = Self { access: String::new(), children: Vec::new() };
        this.access = this.start_role("server")?;
        for _ in 0..WORKERS {
            let id = this.start_role(&this.access.clone())?;
            complain(format_args!("a worker has joined, as process {id}"));
        }
        Ok(this)
    }

    /// Returns the line that the process prints when it is ready.
    fn start_role(&mut self, role: &str) -> io::Result<String> {
        let mut command = Command::new(env::current_exe()?);
        command.env(ROLE, role).stdin(Stdio::piped()).stdout(Stdio::piped());
        // The terminal's Ctrl-C is for this process, which still needs the others.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let output = self.children.push_mut(command.spawn()?).stdout.take().expect("it is piped");
        let line = BufReader::new(output).lines().next();
        line.unwrap_or_else(|| Err(io::Error::other("the cluster could not be started")))
    }

    pub(crate) fn node_options(&self) -> NodeOptions {
        node_options(&self.access)
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        // `wait` closes the child's standard input.
        while let Some(mut child) = self.children.pop() {
            let _ = child.wait();
        }
    }
}

fn node_options(access: &str) -> NodeOptions {
    let (address, token) = access.split_once(' ').unwrap_or((access, ""));
    NodeOptions::new(address, "checksum").token(token).lease(Duration::from_secs(3))
}

/// Returns false at once if this process has no role.
pub(crate) async fn play_role() -> Result<bool, Box<dyn Error>> {
    match env::var(ROLE).as_deref() {
        Ok("server") => serve()?,
        Ok(access) => {
            node_options(access).builds(|()| async { Ok::<_, String>(Hasher) }).join().await?;
            stay(&std::process::id().to_string())?;
        }
        Err(_) => return Ok(false),
    }
    Ok(true)
}

fn serve() -> Result<(), Box<dyn Error>> {
    // Without a token, any user of this machine could have the workers read files.
    let token = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    let (store, mut settings) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
    writeln!(settings, "authorization {{ token: \"{token}\" }}")?;
    let mut command = Command::new("nats-server");
    command.args(["--addr", "127.0.0.1", "--port", "-1", "--jetstream"]);
    command.arg("--store_dir").arg(store.path()).arg("--config").arg(settings.path());
    let mut server = command.stderr(Stdio::piped()).spawn().map_err(|error| {
        format!("cannot run nats-server ({error}): install it, as with `apt install nats-server`")
    })?;

    let mut log =
        BufReader::new(server.stderr.take().expect("it is piped")).lines().map_while(Result::ok);
    let mut last = String::new();
    let address = log.find_map(|line| {
        last = line;
        Some(last.split_once("Listening for client connections on ")?.1.to_owned())
    });
    thread::spawn(move || log.count());
    let stayed = address.map(|address| stay(&format!("{address} {token}")));
    server.kill()?;
    server.wait()?;
    Ok(stayed.ok_or_else(|| format!("nats-server did not start: {last}"))??)
}

/// Says that this process is ready, and waits until it is no longer needed.
fn stay(greeting: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{greeting}")?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
