//! A child process that does not outlive its test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use tokio::sync::mpsc;

#[derive(Debug)]
pub struct Process {
    child: Child,
    lines: mpsc::UnboundedReceiver<String>,
}

impl Process {
    /// Starts `command`, and reads what it writes to standard output, or else to standard error.
    pub fn start(command: &mut Command, reads_stdout: bool) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        if reads_stdout {
            command.stdout(writer)
        } else {
            command.stderr(writer)
        };
        let child = command.stdin(Stdio::piped()).spawn().unwrap_or_else(|error| {
            panic!("cannot run {command:?} ({error}): `scripts/test` obtains what the tests need")
        });
        // The command keeps its end of the pipe open.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).lines().map_while(Result::ok) {
                let _ = sender.send(line);
            }
        });
        Self { child, lines }
    }

    /// Waits for a line that contains `text`.
    pub async fn expect(&mut self, text: &str) {
        let mut earlier = Vec::new();
        while let Some(line) = self.lines.recv().await {
            if line.contains(text) {
                return;
            }
            earlier.push(line);
        }
        panic!("the process ended before it said {text:?}:\n{}", earlier.join("\n"));
    }

    /// The next line, if it has been written.
    pub fn said(&mut self) -> Option<String> {
        self.lines.try_recv().ok()
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Stops the process with SIGSTOP, or lets it go on.
    pub fn set_frozen(&self, frozen: bool) {
        #[cfg(unix)]
        {
            use nix::sys::signal::{Signal, kill};
            use nix::sys::wait::{WaitPidFlag, waitpid};
            let pid = nix::unistd::Pid::from_raw(self.child.id().cast_signed());
            kill(pid, if frozen { Signal::SIGSTOP } else { Signal::SIGCONT }).unwrap();
            if frozen {
                waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
            }
        }
        #[cfg(not(unix))]
        panic!("{self:?} cannot be set to frozen = {frozen} on this system");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
