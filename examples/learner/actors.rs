//! The learner and its players.
//!
//! Episodes reach the learner as calls, since each one counts. Weights go back through a `latest`
//! channel, since only the newest do: a slow player skips the rest, and holds nobody up.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, mem};

use callboard::TaskError;
use callboard::collectives::latest;
use callboard::shutdown::Shutdown;

use crate::policy::{Episode, Policy};

/// Episodes for each update.
const BATCH: usize = 16;

/// Like `println!`, but a closed pipe must not cost the weights.
macro_rules! say {
    ($($text:tt)*) => { _ = writeln!(io::stdout(), $($text)*) };
}

pub(crate) struct Learner {
    policy: Policy,
    batch: Vec<Episode>,
    updates: u64,
    goal: u64,
    publish: latest::Sender<Policy>,
    out: PathBuf,
    shutdown: Shutdown,
}

impl Learner {
    pub(crate) fn new(
        publish: latest::Sender<Policy>,
        goal: u64,
        out: PathBuf,
        shutdown: Shutdown,
    ) -> Self {
        let (policy, batch, updates) = Default::default();
        Self { policy, batch, updates, goal, publish, out, shutdown }
    }
}

#[callboard::actor]
impl Learner {
    fn learn(&mut self, episode: Episode) {
        self.batch.push(episode);
        if self.batch.len() < BATCH || self.updates == self.goal {
            return;
        }
        let reward = self.policy.improve(&mem::take(&mut self.batch));
        self.updates += 1;
        // It fails only when no player is left.
        let _ = self.publish.send(self.policy);

        if self.updates == 1 || self.updates.is_multiple_of(10) {
            say!("update {}: mean reward {reward:.1}", self.updates);
        }
        if self.updates == self.goal {
            // From here on, the end is the same as after Ctrl-C.
            self.shutdown.trigger();
        }
    }

    #[on_stop]
    fn save(&mut self) -> io::Result<()> {
        fs::write(&self.out, format!("{}\n", self.policy))?;
        say!("saved update {} to {}: {}", self.updates, self.out.display(), self.policy);
        Ok(())
    }
}

pub(crate) struct Player {
    weights: latest::Receiver<Policy>,
    rest: Duration,
    used: u64,
    skipped: u64,
}

impl Player {
    pub(crate) fn new(weights: latest::Receiver<Policy>, rest: Duration) -> Self {
        Self { weights, rest, used: 0, skipped: 0 }
    }
}

#[callboard::actor]
impl Player {
    /// Plays until the call is cancelled. The counts are whole at each await, and should stay.
    #[call(interruptible)]
    pub(crate) async fn play(&mut self, learner: LearnerRef) -> Result<(), TaskError> {
        let mut policy = Policy::default();
        loop {
            if let Some(newest) = self.weights.try_recv() {
                policy = newest;
                self.used += 1;
                self.skipped += self.weights.skipped();
            }
            // Awaiting the call keeps the players from running ahead of the learner.
            learner.learn(policy.play()).await?;
            tokio::time::sleep(self.rest).await;
        }
    }

    #[on_stop]
    fn report(&mut self) {
        let Self { rest, used, skipped, .. } = self;
        say!("a player that rests {rest:?} used {used} updates and skipped {skipped}");
    }
}
