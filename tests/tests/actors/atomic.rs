//! An `atomic` call takes effect whole or not at all.

use std::future::ready;
use std::time::Duration;

use callboard::TaskErrorKind::{Cancelled, DeadlineExceeded, Panicked};
use callboard::{
    ActorOptions, ExitReason, TaskOptions, Timer, Topic, cancel, context, spawn, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Journal, Runner, SECOND, apply, both_schedulers, crash, forever, kind, paused,
    settle, yield_times,
};
use tokio::time::sleep;

const AWAITS: u32 = 3;
const UNTOUCHED: [u32; 2] = [100, 0];

type Outcome<T = ()> = Result<T, Refused>;

/// Neither `Debug` nor `Display`.
struct Refused;

#[derive(Clone)]
struct Bank {
    accounts: [u32; 2],
    journal: Journal,
    timer: Option<Timer>,
}

#[callboard::actor]
impl Bank {
    /// Moves 10 across each of its awaits, which take a second each.
    #[call(atomic)]
    async fn transfer(&mut self, panic_after: Option<u32>) {
        let journal = self.journal;
        context::on_commit(move || journal.record("committed"));
        context::on_cancel(journal.on_poll("cleanup"));
        for step in 0..AWAITS {
            self.accounts[0] -= 10;
            sleep(SECOND).await;
            if panic_after == Some(step) {
                crash();
            }
            self.accounts[1] += 10;
        }
    }

    #[call(atomic)]
    async fn race(&mut self, yields: usize) {
        self.accounts[0] -= 1;
        yield_times(yields).await;
        self.accounts[1] += 1;
    }

    #[call(atomic)]
    fn plain(&mut self, body: impl FnOnce(&mut Self) -> Outcome + Send + 'static) -> Outcome {
        body(self)
    }

    #[call(atomic, blocking)]
    fn blocking(&mut self, gate: Gate) {
        self.accounts[0] = 0;
        gate.pass_blocking();
    }

    fn accounts(&self) -> [u32; 2] {
        self.accounts
    }

    fn note(&self, entry: &'static str) {
        self.journal.record(entry);
    }

    #[on_stop]
    fn save(&self) {
        self.journal.record(format!("saved {:?}", self.accounts));
    }
}

fn bank(options: ActorOptions) -> (BankRef, Journal) {
    let journal = Journal::new();
    (options.spawn(Bank { accounts: UNTOUCHED, journal, timer: None }).unwrap(), journal)
}

fn within_await(step: u32) -> Duration {
    step * SECOND + SECOND / 2
}

async fn assert_put_back(bank: &BankRef, journal: Journal) {
    assert_eq!(bank.accounts().await.unwrap(), UNTOUCHED);
    assert_eq!(journal.entries(), ["cleanup"]);
}

#[apply(paused)]
async fn left_alone_it_takes_effect_and_tells_before_its_handle_resolves() {
    let (bank, journal) = bank(ActorOptions::new());
    bank.transfer(None).await.unwrap();
    assert_eq!(journal.entries(), ["committed"]);
    assert_eq!(bank.accounts().await.unwrap(), [70, 30]);
}

#[apply(paused)]
async fn a_cancel_at_any_await_puts_it_back() {
    for step in 0..AWAITS {
        let (bank, journal) = bank(ActorOptions::new());
        let call = bank.transfer(None);
        sleep(within_await(step)).await;
        cancel(&call, false);
        assert_eq!(kind(call.await), Cancelled);
        assert_put_back(&bank, journal).await;
    }
}

#[apply(paused)]
async fn its_own_deadline_or_an_ancestors_at_any_await_puts_it_back() {
    for (step, is_own) in (0..AWAITS).flat_map(|step| [(step, true), (step, false)]) {
        let (bank, journal) = bank(ActorOptions::new());
        let (limit, target) = (TaskOptions::new().timeout(within_await(step)), bank.clone());
        let task = if is_own {
            bank.with(limit).transfer(None)
        } else {
            limit.spawn(async move { target.transfer(None).await.unwrap() })
        };
        assert_eq!(kind(task.await), DeadlineExceeded);
        assert_put_back(&bank, journal).await;
    }
}

#[apply(paused)]
async fn a_panic_after_any_await_puts_it_back() {
    for step in 0..AWAITS {
        let (bank, journal) = bank(ActorOptions::new().survive_panics());
        assert_eq!(kind(bank.transfer(Some(step)).await), Panicked);
        assert_put_back(&bank, journal).await;
    }
}

#[apply(paused)]
async fn a_panic_still_crashes_the_actor_whose_hook_finds_the_state_whole() {
    let (bank, journal) = bank(ActorOptions::new());
    assert_eq!(kind(bank.transfer(Some(1)).await), Panicked);
    assert!(matches!(bank.join().await, ExitReason::Crashed(_)));
    assert_eq!(journal.entries(), ["cleanup", "saved [100, 0]"]);
}

#[apply(paused)]
async fn a_panic_in_the_calling_actor_at_any_await_puts_it_back() {
    for step in 0..AWAITS {
        let ((bank, journal), caller) = (bank(ActorOptions::new()), spawn(Runner));
        let target = bank.clone();
        caller.shared(async move { target.transfer(None).await });
        sleep(within_await(step)).await;
        assert_eq!(kind(caller.plain_shared(crash).await), Panicked);
        assert_put_back(&bank, journal).await;
    }
}

#[apply(both_schedulers)]
async fn the_result_and_the_state_agree_however_a_cancel_races() {
    let (bank, _) = bank(ActorOptions::new());
    for round in 0..2000 {
        bank.plain(|it| {
            it.accounts = UNTOUCHED;
            Ok(())
        });
        let call = bank.race(round % 3);
        yield_times(round % 5).await;
        cancel(&call, true);
        let expected = if call.await.is_ok() { [99, 1] } else { UNTOUCHED };
        assert_eq!(bank.accounts().await.unwrap(), expected);
    }
}

#[apply(both_schedulers)]
async fn an_err_behind_an_alias_puts_it_back_and_runs_its_cleanups() {
    let (bank, journal) = bank(ActorOptions::new());
    let refused = bank.plain(move |it| {
        it.accounts[0] = 0;
        context::on_commit(move || journal.record("committed"));
        context::on_cancel(journal.on_poll("cleanup"));
        Err(Refused)
    });
    assert!(refused.await.unwrap().is_err());
    assert_put_back(&bank, journal).await;
}

#[apply(both_schedulers)]
async fn a_kill_ends_the_cleanup_of_a_call_that_returned_an_err() {
    let (gate, (bank, _)) = (Gate::new(), bank(ActorOptions::new()));
    let refused = bank.plain(move |_| {
        context::on_cancel(gate.pass());
        Err(Refused)
    });
    gate.reached(1).await;
    bank.kill();
    assert!(refused.await.unwrap().is_err());
}

#[apply(both_schedulers)]
async fn a_blocking_call_that_is_cancelled_is_put_back() {
    let (gate, (bank, _)) = (Gate::new(), bank(ActorOptions::new()));
    let call = bank.blocking(gate);
    gate.reached(1).await;
    cancel(&call, true);
    gate.open();
    assert_eq!(kind(call.await), Cancelled);
    assert_eq!(bank.accounts().await.unwrap(), UNTOUCHED);
}

#[apply(paused)]
async fn the_timers_watches_and_subscriptions_of_an_undone_call_are_cancelled() {
    for (outcome, each) in [(Ok(()), 1), (Err(Refused), 0)] {
        let ((bank, journal), topic, target) =
            (bank(ActorOptions::new()), Topic::new(), spawn(Runner));
        let (me, news, watched) = (bank.clone(), topic.clone(), target.clone());
        let call = bank.plain(move |_| {
            me.call_after(SECOND, |it| it.note("tick"));
            me.watch(&watched, |it, _| it.note("ended"));
            news.subscribe(&me, BankRef::note);
            outcome
        });
        call.await.unwrap().ok();
        topic.publish("message");
        target.kill();
        sleep(HOUR).await;
        assert_eq!(["tick", "ended", "message"].map(|it| journal.count(it)), [each; 3]);
    }
}

#[apply(paused)]
async fn a_timer_that_an_undone_call_dropped_or_cancelled_goes_on() {
    let ends: [fn(&mut Bank); 2] = [|it| it.timer = None, |it| it.timer.as_ref().unwrap().cancel()];
    for end in ends {
        let (bank, journal) = bank(ActorOptions::new());
        let timer = bank.call_every(SECOND, |it| it.note("tick")).cancel_on_drop();
        bank.plain(|it| {
            it.timer = Some(timer);
            Ok(())
        });
        for outcome in [Err(Refused), Ok(())] {
            let call = bank.plain(move |it| {
                end(it);
                outcome
            });
            call.await.unwrap().ok();
            sleep(within_await(2)).await;
            assert_eq!(journal.count("tick"), 2);
        }
    }
}

#[apply(both_schedulers)]
async fn no_cancel_from_above_reaches_what_a_commit_tells() {
    let ((bank, _), listener) = (bank(ActorOptions::new()), spawn(Runner));
    let (gate, told, target) = (Gate::new(), Gate::new(), listener.clone());
    listener.exclusive(gate.pass());
    let request = spawn_task(async move {
        let tell = move || drop(target.plain(move || told.open()));
        bank.plain(|_| {
            context::on_commit(tell);
            Ok(())
        })
        .await
        .unwrap()
        .ok();
        cancel(&context::current().unwrap(), true);
        forever().await;
    });
    assert_eq!(kind(request.await), Cancelled);
    gate.open();
    told.pass().await;
}

#[apply(paused)]
async fn any_other_task_commits_when_it_ends_with_its_value() {
    let journal = Journal::new();
    let tell = move |entry| context::on_commit(move || journal.record(entry));
    tell("outside");
    spawn_task(async move { ["first", "second"].map(tell) }).await.unwrap();
    let cancelled = spawn_task(async move {
        tell("never");
        forever().await;
    });
    settle().await;
    cancel(&cancelled, true);
    assert_eq!(kind(cancelled.await), Cancelled);
    assert_eq!(journal.entries(), ["outside", "first", "second"]);
}

#[derive(Clone)]
struct Stack<T>(Vec<T>);

#[callboard::actor]
impl<T> Stack<T> {
    #[call(atomic)]
    fn push_within<E>(&mut self, item: T, limit: usize, error: E) -> Result<usize, E> {
        self.0.push(item);
        if self.0.len() <= limit { Ok(self.0.len()) } else { Err(error) }
    }
}

#[apply(both_schedulers)]
async fn a_generic_actor_and_method_can_be_atomic() {
    let stack = ActorOptions::new().spawn_with(|| ready(Ok::<_, &str>(Stack(vec!['a'])))).unwrap();
    assert_eq!(stack.push_within('b', 1, "full").await.unwrap(), Err("full"));
    assert_eq!(stack.push_within('c', 2, "full").await.unwrap(), Ok(2));
}
