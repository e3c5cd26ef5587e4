//! An actor that is ending still gets the ticks and messages that its accepted calls wait for.

use std::time::Duration;

use callboard::{ActorOptions, ExitReason, System, Topic, spawn, spawn_task};
use callboard_tests::{HOUR, Runner, SECOND, apply, forever, paused, settle};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

/// Writers wait for the next flush.
#[derive(Default)]
struct Log(watch::Sender<u32>);

#[callboard::actor]
impl Log {
    fn flush(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    async fn write(&self) {
        self.0.subscribe().changed().await.unwrap();
    }

    async fn hang(&self) {
        self.flush();
        forever().await;
    }
}

fn flushing() -> LogRef {
    let log = spawn(Log::default());
    log.call_every(SECOND, LogRef::flush);
    log
}

async fn assert_ends(ended: impl Future<Output = ExitReason>) {
    assert_eq!(timeout(HOUR, ended).await.unwrap(), ExitReason::Stopped);
}

#[apply(paused)]
async fn stop_ends_while_calls_wait_for_a_tick() {
    let log = flushing();
    let write = log.write();
    log.stop();
    assert!(log.flush().await.is_err(), "ordinary calls are refused");
    assert_ends(log.join()).await;
    write.await.unwrap();
}

#[apply(paused)]
async fn stop_ends_while_calls_wait_for_a_message_or_a_watch() {
    let (topic, target) = (Topic::new(), spawn(Runner));
    let logs = [(); 2].map(|()| spawn(Log::default()));
    topic.subscribe(&logs[0], |log, ()| log.flush());
    logs[1].watch(&target, |log, _| log.flush());
    let writes = logs.each_ref().map(LogRef::write);
    for log in &logs {
        log.stop();
    }
    settle().await;
    topic.publish(());
    target.kill();
    for (log, write) in logs.iter().zip(writes) {
        assert_ends(log.join()).await;
        write.await.unwrap();
    }
}

#[apply(paused)]
async fn an_actor_with_no_reference_ends_while_a_message_waits_for_a_tick() {
    let (topic, log) = (Topic::new(), flushing());
    topic.subscribe(&log, |log, ()| log.write());
    topic.publish(());
    let ended = log.join();
    drop(log);
    assert_ends(ended).await;
}

#[apply(paused)]
async fn a_late_tick_cannot_keep_the_actor_from_ending() {
    let (start, log) = (Instant::now(), spawn(Log::default()));
    log.call_every(SECOND, LogRef::hang);
    let write = log.write();
    log.stop();
    assert_ends(log.join()).await;
    write.await.unwrap();
    assert_eq!(start.elapsed(), 6 * SECOND);
}

#[apply(paused)]
async fn a_shutdown_loses_no_call_that_waits_for_a_tick() {
    let log = flushing();
    let first = log.write();
    let later = spawn_task(async move {
        sleep(Duration::from_millis(3500)).await;
        log.write().await
    });
    let report = System::current().shutdown(HOUR).await;
    assert_eq!(report.to_string(), "tasks cancelled: 0, abandoned: 0");
    first.await.unwrap();
    later.await.unwrap().unwrap();
}

#[apply(paused)]
async fn a_late_tick_gets_into_a_full_mailbox() {
    let log = ActorOptions::new().max_pending_calls(1).spawn(Log::default()).unwrap();
    log.call_every(SECOND, LogRef::flush);
    let write = log.write();
    let _place = log.reserve().await.unwrap();
    log.stop();
    timeout(HOUR, write).await.unwrap().unwrap();
}
