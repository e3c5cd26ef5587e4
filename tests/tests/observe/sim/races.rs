//! Planted bugs that only some orders of events bring out.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use callboard::sim::FailureKind::{Hang, Panic};
use callboard::{ActorOptions, TaskError, Topic, sim, spawn, spawn_blocking, spawn_task};
use futures::future::try_join_all;
use tokio::sync::{Mutex, Notify};

use super::Search::Explore;
use super::{Cell, CellRef, cell, plant, sleep_ms};

#[test]
fn an_update_is_lost_across_an_await() {
    struct Page(CellRef);

    #[callboard::actor]
    impl Page {
        async fn visit(&self, is_fixed: bool) {
            if is_fixed {
                self.0.add(1).await.unwrap();
            } else {
                let visits = self.0.get().await.unwrap();
                self.0.set(visits + 1).await.unwrap();
            }
        }
    }

    plant(Explore, (Panic, "a visit was lost"), async |is_fixed| {
        let visits = cell(0);
        let page = spawn(Page(visits.clone()));
        try_join_all([page.visit(is_fixed), page.visit(is_fixed)]).await.unwrap();
        assert_eq!(visits.get().await.unwrap(), 2, "a visit was lost");
    });
}

#[test]
fn two_shops_check_the_stock_and_then_take_from_it() {
    struct Shop(CellRef);

    #[callboard::actor]
    impl Shop {
        async fn sell(&self, is_fixed: bool) -> Result<bool, TaskError> {
            if !is_fixed {
                return Ok(self.0.get().await? > 0 && self.0.add(-1).await.is_ok());
            }
            let had_one = self.0.add(-1).await? >= 0;
            self.0.add((!had_one).into()).await?;
            Ok(had_one)
        }
    }

    plant(Explore, (Panic, "it was sold twice"), async |is_fixed| {
        let stock = cell(1);
        let first = spawn(Shop(stock.clone())).sell(is_fixed);
        // The second customer looks around first, so the plain order is safe.
        for _ in 0..3 {
            stock.get().await.unwrap();
        }
        let second = spawn(Shop(stock)).sell(is_fixed).await.unwrap().unwrap();
        assert!(first.await.unwrap().unwrap() != second, "it was sold twice");
    });
}

#[test]
fn two_locks_are_taken_in_opposite_orders() {
    plant(Explore, (Hang, "awaits no task"), async |is_fixed| {
        let (accounts, audit) = (Arc::new([Mutex::new(5), Mutex::new(5)]), cell(0));
        let transfer = |from: usize, to: usize| {
            let (accounts, audit) = (accounts.clone(), audit.clone());
            spawn_task(async move {
                let (first, second) = if is_fixed { (0, 1) } else { (from, to) };
                let _first = accounts[first].lock().await;
                audit.add(1).await.unwrap();
                let _second = accounts[second].lock().await;
            })
        };
        try_join_all([transfer(0, 1), transfer(1, 0)]).await.unwrap();
    });
}

#[test]
fn two_actors_call_each_other_at_once() {
    struct Player(u32);

    #[callboard::actor]
    impl Player {
        fn receive(&mut self) {
            self.0 += 1;
        }

        #[call(interruptible)]
        async fn give(&mut self, to: PlayerRef, is_fixed: bool) -> Result<(), TaskError> {
            self.0 -= 1;
            let gift = to.receive();
            if is_fixed { Ok(()) } else { gift.await }
        }
    }

    plant(Explore, (Panic, "each waits for the next"), async |is_fixed| {
        let (ada, bob) = (spawn(Player(1)), spawn(Player(1)));
        let gifts = [ada.give(bob.clone(), is_fixed), bob.give(ada.clone(), is_fixed)];
        try_join_all(gifts).await.unwrap().into_iter().for_each(Result::unwrap);
    });
}

#[test]
fn a_reply_goes_out_before_its_commit() {
    struct Editor(CellRef);

    #[callboard::actor]
    impl Editor {
        async fn save(&self, revision: i64, is_fixed: bool) {
            let disk = self.0.clone();
            let commit = spawn_task(async move { disk.set(revision).await.unwrap() });
            if is_fixed {
                commit.await.unwrap();
            }
        }
    }

    plant(Explore, (Panic, "it was not saved"), async |is_fixed| {
        let disk = cell(0);
        spawn(Editor(disk.clone())).save(1, is_fixed).await.unwrap();
        assert_eq!(disk.get().await.unwrap(), 1, "it was not saved");
    });
}

#[test]
fn a_lease_is_renewed_at_the_moment_that_it_expires() {
    plant(Explore, (Panic, "the lease lapsed"), async |is_fixed| {
        let renewals = cell(0);
        let holder = renewals.clone();
        let renew = spawn_task(async move {
            sleep_ms(if is_fixed { 50 } else { 100 }).await;
            holder.add(1).await.unwrap()
        });
        let reap = spawn_task(async move {
            sleep_ms(100).await;
            renewals.get().await.unwrap() == 0
        });
        assert!(!reap.await.unwrap(), "the lease lapsed");
        renew.await.unwrap();
    });
}

#[test]
fn a_notification_comes_between_the_check_and_the_wait() {
    plant(Explore, (Hang, "time_limit"), async |is_fixed| {
        let (jobs, arrived) = (cell(0), Arc::new(Notify::new()));
        let worker = spawn_task({
            let (jobs, arrived) = (jobs.clone(), arrived.clone());
            async move {
                while jobs.get().await.unwrap() == 0 {
                    arrived.notified().await;
                }
            }
        });
        spawn_task(async move {
            jobs.add(1).await.unwrap();
            if is_fixed { arrived.notify_one() } else { arrived.notify_waiters() }
        });
        worker.await.unwrap();
    });
}

#[test]
fn a_cache_is_filled_with_what_was_just_invalidated() {
    #[derive(Default)]
    struct Cache {
        value: Option<i64>,
        generation: u32,
    }

    #[callboard::actor]
    impl Cache {
        fn get(&self) -> (Option<i64>, u32) {
            (self.value, self.generation)
        }

        fn fill(&mut self, value: i64, read_in: Option<u32>) {
            if read_in.is_none_or(|generation| generation == self.generation) {
                self.value = Some(value);
            }
        }

        fn invalidate(&mut self) {
            (self.value, self.generation) = (None, self.generation + 1);
        }
    }

    plant(Explore, (Panic, "the cache is stale"), async |is_fixed| {
        let (row, cache) = (cell(1), spawn(Cache::default()));
        let reader = spawn_task({
            let (row, cache) = (row.clone(), cache.clone());
            async move {
                let generation = cache.get().await.unwrap().1;
                let value = row.get().await.unwrap();
                cache.fill(value, is_fixed.then_some(generation)).await.unwrap();
            }
        });
        let stale = cache.clone();
        let writer = spawn_task(async move {
            row.set(2).await.unwrap();
            stale.invalidate().await.unwrap();
        });
        try_join_all([reader, writer]).await.unwrap();
        assert_ne!(cache.get().await.unwrap().0, Some(1), "the cache is stale");
    });
}

#[test]
fn two_blocking_jobs_take_the_same_number() {
    plant(Explore, (Panic, "one number was given twice"), async |is_fixed| {
        let last = cell(0);
        let job = |last: CellRef| {
            spawn_blocking(move || {
                if is_fixed {
                    return last.add(1).blocking_get().unwrap();
                }
                let next = last.get().blocking_get().unwrap() + 1;
                last.set(next).blocking_get().unwrap();
                next
            })
        };
        let numbers = try_join_all([job(last.clone()), job(last)]).await.unwrap();
        assert_ne!(numbers[0], numbers[1], "one number was given twice");
    });
}

#[test]
fn a_message_falls_between_the_snapshot_and_the_subscription() {
    struct Market(i64, Topic<i64>);

    #[callboard::actor]
    impl Market {
        fn price(&self) -> i64 {
            self.0
        }

        fn trade(&mut self, price: i64) {
            self.0 = price;
            self.1.publish(price);
        }
    }

    struct High(i64);

    #[callboard::actor]
    impl High {
        fn see(&mut self, price: i64) -> i64 {
            self.0 = self.0.max(price);
            self.0
        }
    }

    plant(Explore, (Panic, "a price was missed"), async |is_fixed| {
        let prices = Topic::new();
        let (market, high) = (spawn(Market(1, prices.clone())), spawn(High(0)));
        let trader = market.clone();
        let trade = spawn_task(async move { trader.trade(9).await.unwrap() });
        let subscribe = || prices.subscribe(&high, HighRef::see);
        is_fixed.then(subscribe);
        high.see(market.price().await.unwrap());
        (!is_fixed).then(subscribe);
        trade.await.unwrap();
        assert_eq!(high.see(0).await.unwrap(), 9, "a price was missed");
    });
}

#[test]
fn a_pool_is_trusted_to_keep_writes_in_order() {
    struct Writer(CellRef);

    #[callboard::actor(max_concurrency = 1)]
    impl Writer {
        async fn write(&self, value: i64) {
            self.0.set(value).await.unwrap();
        }
    }

    plant(Explore, (Panic, "the older write won"), async |is_fixed| {
        let row = cell(0);
        let shared = row.clone();
        let factory = async move || Ok::<_, Infallible>(Writer(shared));
        let pool = ActorOptions::new().spawn_pool(2, factory).unwrap();
        pool.ready().await.unwrap();
        let write =
            |value| if is_fixed { pool.by_key("row").write(value) } else { pool.write(value) };
        try_join_all([write(1), write(2)]).await.unwrap();
        assert_eq!(row.get().await.unwrap(), 2, "the older write won");
    });
}

/// The set-up must be held back for twenty calls, and then go in one particular gap.
#[test]
fn a_slow_set_up_lands_in_the_last_of_twenty_writes() {
    let failure = plant(Explore, (Panic, "only the last write is left"), async |is_fixed| {
        let rows = spawn(Cell(0));
        let table = rows.clone();
        let mut set_up = Some(spawn_task(async move { table.set(0).await.unwrap() }));
        if let Some(set_up) = set_up.take_if(|_| is_fixed) {
            set_up.await.unwrap();
        }
        for _ in 0..20 {
            rows.add(1).await.unwrap();
        }
        assert_ne!(rows.get().await.unwrap(), 1, "only the last write is left");
    });
    assert!(failure.seed().to_string().matches(',').count() < 4, "it is shrunk: {failure}");
}

#[test]
fn a_retry_after_a_lost_reply_charges_twice() {
    #[derive(Default)]
    struct Gateway(BTreeSet<u64>);

    #[callboard::actor]
    impl Gateway {
        fn charge(&mut self, key: u64) -> bool {
            !sim::fault("the request is lost", 0.4) && {
                self.0.insert(key);
                !sim::fault("the reply is lost", 0.4)
            }
        }

        fn charges(&self) -> usize {
            self.0.len()
        }
    }

    let failure = plant(Explore, (Panic, "charged twice"), async |is_fixed| {
        let gateway = spawn(Gateway::default());
        let mut key = 0;
        while !gateway.charge(key).await.unwrap() {
            key += u64::from(!is_fixed);
        }
        assert_eq!(gateway.charges().await.unwrap(), 1, "charged twice");
    });
    assert_eq!(failure.faults().collect::<Vec<_>>(), ["the reply is lost"]);
}
