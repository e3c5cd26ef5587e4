//! Planted bugs that only an interruption at the right point brings out.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use callboard::sim::FailureKind::{OpenTask, Panic};
use callboard::sim::Interruption::{Cancel, Crash, Deadline, ProcessLoss};
use callboard::{ActorOptions, TaskErrorKind, TaskOptions, context, sim, spawn, spawn_task};

use super::Search::Sweep;
use super::{CellRef, cell, plant, sleep_ms};

#[test]
fn a_cancel_tears_a_transfer() {
    #[derive(Clone)]
    struct Bank([u32; 2]);

    const LINE: u32 = line!() + 6;
    #[callboard::actor]
    impl Bank {
        #[call(interruptible)]
        async fn transfer(&mut self) {
            self.0[0] -= 30;
            sleep_ms(5).await;
            self.0[1] += 30;
        }

        #[call(atomic)]
        async fn transfer_whole(&mut self) {
            self.transfer().await;
        }

        fn total(&self) -> u32 {
            self.0.iter().sum()
        }
    }

    let failure = plant(Sweep(Cancel), (Panic, "money was lost"), async |is_fixed| {
        let bank = spawn(Bank([100, 0]));
        let transfer = if is_fixed { bank.transfer_whole() } else { bank.transfer() };
        sim::interrupt(&transfer);
        let _ = transfer.await;
        assert_eq!(bank.total().await.unwrap(), 100, "money was lost");
    });

    let expected =
        format!("Bank.transfer (task 1) is cancelled as it begins to wait at {}:{LINE}", file!());
    assert_eq!(failure.faults().collect::<Vec<_>>(), [expected]);
}

/// The seat is held, and the booking has yet to hear of it.
#[test]
fn a_cancel_leaks_a_seat() {
    let words = "is cancelled in its wait for Cell.add (task 2) at ";
    plant(Sweep(Cancel), (Panic, words), async |is_fixed| {
        let taken = cell(0);
        let seats = taken.clone();
        let booking = spawn_task(async move {
            let hold = async || seats.add(1).await.unwrap();
            if is_fixed {
                context::shield(hold).await
            } else {
                hold().await
            };
            let _undo = context::on_cancel(async move { seats.add(-1).await.map(drop).unwrap() });
            sleep_ms(5).await;
        });
        sim::interrupt(&booking);
        let is_booked = booking.await.is_ok();
        assert_eq!(taken.get().await.unwrap(), i64::from(is_booked));
    });
}

#[test]
fn a_cancel_leaves_a_gauge_raised() {
    struct Lower(Arc<AtomicU32>);

    impl Drop for Lower {
        fn drop(&mut self) {
            self.0.fetch_sub(1, SeqCst);
        }
    }

    struct Proxy(Arc<AtomicU32>, CellRef);

    #[callboard::actor]
    impl Proxy {
        async fn forward(&self, is_fixed: bool) {
            self.0.fetch_add(1, SeqCst);
            let guard = is_fixed.then(|| Lower(self.0.clone()));
            assert_eq!(self.1.get().await.unwrap(), 0);
            drop(guard.unwrap_or_else(|| Lower(self.0.clone())));
        }
    }

    plant(Sweep(Cancel), (Panic, "still in flight"), async |is_fixed| {
        let in_flight = Arc::new(AtomicU32::new(0));
        let request = spawn(Proxy(in_flight.clone(), cell(0))).forward(is_fixed);
        sim::interrupt(&request);
        let _ = request.await;
        assert_eq!(in_flight.load(SeqCst), 0, "still in flight");
    });
}

#[test]
fn a_cancel_leaves_a_heartbeat_running() {
    plant(Sweep(Cancel), (OpenTask, "heartbeat (task 2) is still open"), async |is_fixed| {
        let job = spawn_task(async move {
            let options = TaskOptions::new().name("heartbeat");
            let heartbeat = if is_fixed { options } else { options.detached() }.spawn(async {
                loop {
                    sleep_ms(2).await;
                }
            });
            sleep_ms(5).await;
            callboard::cancel(&heartbeat, true);
        });
        sim::interrupt(&job);
        let _ = job.await;
    });
}

/// On one thread, no cancel could land inside the last poll.
#[test]
fn a_cancel_lands_as_a_write_returns() {
    #[derive(Clone)]
    struct Log(u32);

    #[callboard::actor]
    impl Log {
        async fn append(&mut self) {
            sleep_ms(1).await;
            self.0 += 1;
        }

        #[call(atomic)]
        async fn append_whole(&mut self) {
            self.append().await;
        }

        fn entries(&self) -> u32 {
            self.0
        }
    }

    plant(Sweep(Cancel), (Panic, "is cancelled as it is returning"), async |is_fixed| {
        let log = spawn(Log(0));
        let append = if is_fixed { log.append_whole() } else { log.append() };
        sim::interrupt(&append);
        let is_written = append.await.is_ok();
        assert_eq!(log.entries().await.unwrap(), u32::from(is_written));
    });
}

#[test]
fn a_retry_after_a_deadline_charges_twice() {
    struct Checkout(CellRef);

    #[callboard::actor]
    impl Checkout {
        async fn pay(&self) {
            self.0.add(10).await.unwrap();
        }

        #[call(shielded)]
        async fn pay_whole(&self) {
            self.pay().await;
        }
    }

    plant(Sweep(Deadline), (Panic, "runs out of time"), async |is_fixed| {
        let charged = cell(0);
        let checkout = spawn(Checkout(charged.clone()));
        let pay = || if is_fixed { checkout.pay_whole() } else { checkout.pay() };
        let first = pay();
        sim::interrupt(&first);
        if let Err(error) = first.await {
            assert_eq!(error.kind(), TaskErrorKind::DeadlineExceeded);
            pay().await.unwrap();
        }
        assert_eq!(charged.get().await.unwrap(), 10);
    });
}

#[test]
fn a_call_that_is_retried_after_a_crash_sends_twice() {
    struct Mailer(CellRef);

    #[callboard::actor]
    impl Mailer {
        #[call(retry)]
        async fn send(&self, is_fixed: bool) {
            if !is_fixed || self.0.get().await.unwrap() == 0 {
                self.0.add(1).await.unwrap();
            }
        }
    }

    plant(Sweep(Crash), (Panic, "Mailer (actor 2) crashes"), async |is_fixed| {
        let mails = cell(0);
        let (outbox, options) = (mails.clone(), ActorOptions::new().max_restarts(1));
        let mailer = options.spawn_with(async move || Ok::<_, Infallible>(Mailer(outbox))).unwrap();
        let send = mailer.send(is_fixed);
        sim::interrupt(&send);
        // The sweep crashes the outbox too, which has no restart.
        if let (Ok(()), Ok(count)) = (send.await, mails.get().await) {
            assert_eq!(count, 1);
        }
    });
}

#[test]
fn the_process_is_lost_between_an_index_and_its_data() {
    plant(Sweep(ProcessLoss), (Panic, "the process is lost after"), async |is_fixed| {
        let files = sim::durable("disk", Arc::<Mutex<Vec<&str>>>::default);
        let has = |name| files.lock().unwrap().contains(&name);
        assert!(has("data") || !has("index"), "the index leads nowhere");

        let disk = files.clone();
        let save = spawn_task(async move {
            for name in if is_fixed { ["data", "index"] } else { ["index", "data"] } {
                sleep_ms(1).await;
                disk.lock().unwrap().push(name);
            }
        });
        sim::interrupt(&save);
        save.await.unwrap();
    });
}
