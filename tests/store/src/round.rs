//! Transfers among 1,000 accounts, made by *teller* processes that are killed at random moments.
//!
//! A transfer that gets no answer is sent again under its idempotency key. At the end, each one that was
//! acknowledged must be in both accounts once, each pair's must have arrived in order, and the total must
//! be unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use callboard::store::Store;
use callboard_cluster_tests::{PATIENCE, Process, Server, eventually};
use fastrand::Rng;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::{Account, Database, OPENING};

const ACCOUNTS: u64 = 1000;
const IN_FLIGHT: usize = 64;
pub const LEASE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Report {
    pub paid: usize,
    pub refused: usize,
    pub repeats: usize,
}

struct Clients {
    random: Rng,
    /// By id, each unanswered transfer's line, and when it was last sent.
    open: BTreeMap<u64, (String, Instant)>,
    next_id: u64,
    paid: BTreeSet<u64>,
    report: Report,
}

impl Clients {
    fn new(seed: u64) -> Self {
        let (open, paid, report) = Default::default();
        Self { random: Rng::with_seed(seed), open, next_id: 0, paid, report }
    }

    /// Takes answers, and sends again what has had none for `patience`. Then it fills up to `most`.
    fn serve(&mut self, tellers: &mut [Process], patience: Duration, most: usize) {
        for line in tellers.iter_mut().flat_map(|teller| std::iter::from_fn(|| teller.said())) {
            let Some((Ok(id), answer)) = line.split_once(' ').map(|it| (it.0.parse(), it.1)) else {
                continue;
            };
            let is_news = matches!(answer, "paid" | "refused") && self.open.remove(&id).is_some();
            if answer == "paid" && is_news {
                self.paid.insert(id);
            }
            self.report.refused += usize::from(is_news && answer == "refused");
            assert!(
                !matches!(answer, "paid" | "refused")
                    || self.paid.contains(&id) == (answer == "paid"),
                "{line}"
            );
        }
        for (line, sent) in self.open.values_mut().filter(|(_, sent)| sent.elapsed() >= patience) {
            tellers[self.random.usize(..tellers.len())].tell(line);
            (*sent, self.report.repeats) = (Instant::now(), self.report.repeats + 1);
        }
        while self.open.len() < most {
            // A few pairs are busy, so that their order is put to the test.
            let range = if self.random.bool() { ACCOUNTS } else { 3 };
            let [from, to, amount] = [range, range, 400].map(|below| self.random.u64(..below));
            let line = format!("{} {from} {to} {amount}", self.next_id);
            tellers[self.random.usize(..tellers.len())].tell(&line);
            self.open.insert(self.next_id, (line, Instant::now()));
            self.next_id += 1;
        }
    }

    /// Keeps the tellers busy for `time`, and until one more transfer has been answered.
    async fn work(&mut self, tellers: &mut [Process], time: Duration) {
        let (start, first) = (Instant::now(), self.next_id);
        while start.elapsed() < time || self.next_id == first {
            assert!(start.elapsed() < time + PATIENCE, "no transfer is answered");
            self.serve(tellers, LEASE, IN_FLIGHT);
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn finish(&mut self, tellers: &mut [Process]) {
        let answered = eventually(async || {
            self.serve(tellers, LEASE, 0);
            self.open.is_empty().then_some(())
        });
        timeout(PATIENCE, answered).await.expect("every transfer is answered");
    }

    async fn audit(self, store: &Store) -> Report {
        let accounts = store.actors::<Account>().unwrap();
        let delivered = eventually(async || {
            let all = (0..ACCOUNTS).map(|key| accounts.get(&key.to_string()).statement());
            let all = try_join_all(all).await.unwrap();
            (all.iter().map(|it| it.received.len()).sum::<usize>() >= self.paid.len())
                .then_some(all)
        });
        let all = timeout(PATIENCE, delivered).await.expect("every letter is delivered");
        assert_eq!(all.iter().map(|it| it.balance).sum::<u64>(), ACCOUNTS * OPENING);

        let (mut sent, mut received) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (key, account) in all.iter().enumerate() {
            for (id, to) in &account.sent {
                sent.entry((key.to_string(), to.clone())).or_default().push(*id);
            }
            for (id, from) in &account.received {
                received.entry((from.clone(), key.to_string())).or_default().push(*id);
            }
        }
        assert!(sent == received, "each pair's transfers arrive once, in order");
        let mut ids: Vec<_> = sent.into_values().flatten().collect();
        ids.sort_unstable();
        assert!(
            ids.iter().eq(&self.paid),
            "exactly the acknowledged transfers were made, once each"
        );
        assert_eq!(store.dead_letters::<Account>(None, 1).await.unwrap(), []);
        Report { paid: self.paid.len(), ..self.report }
    }
}

/// One teller on the embedded store. `program` is the `bank` binary.
pub async fn on_one_machine(program: &Path, kills: u32, seed: u64) -> Report {
    let (folder, mut clients) = (tempfile::tempdir().unwrap(), Clients::new(seed));
    let file = folder.path().join("bank.db");
    for round in 0..=kills {
        let mut teller = [Process::start(Command::new(program).arg("teller").arg(&file), true)];
        let time = Duration::from_micros(clients.random.u64(..60_000));
        // Some die as they open the file, or make it.
        if round % 8 == 0 && round < kills {
            sleep(time / 8).await;
            continue;
        }
        clients.serve(&mut teller, Duration::ZERO, IN_FLIGHT);
        clients.work(&mut teller, time).await;
        if round == kills {
            clients.finish(&mut teller).await;
        }
    }
    clients.audit(&Store::open(file).await.unwrap()).await
}

/// Three tellers on NATS and Postgres. In turn, one is killed, one is frozen until its lease has run out,
/// and the database crashes.
pub async fn on_three_nodes(program: &Path, faults: u32, seed: u64) -> Report {
    let (mut database, nats) = (Database::start().await, Server::start(&["--jetstream"]).await);
    let (url, mut clients) = (database.url(), Clients::new(seed));
    let start = || Process::start(Command::new(program).args(["teller", &url, &nats.url()]), true);
    let mut tellers = [start(), start(), start()];
    for teller in &mut tellers {
        teller.expect("open").await;
    }
    for fault in 0..faults {
        let time = Duration::from_millis(clients.random.u64(..500));
        clients.work(&mut tellers, time).await;
        tellers.rotate_left(clients.random.usize(..3));
        match fault % 3 {
            0 => {
                tellers[0].set_frozen(true);
                sleep(LEASE / 10).await;
                clients.work(&mut tellers[1..], 2 * LEASE).await;
                tellers[0].set_frozen(false);
            }
            1 => {
                tellers[0] = start();
                tellers[0].expect("open").await;
            }
            _ => database.restart().await,
        }
    }
    clients.finish(&mut tellers).await;
    drop(tellers);
    clients.audit(&Store::postgres(&url).await.unwrap()).await
}
