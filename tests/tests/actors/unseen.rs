//! Errors that nobody awaits neither vanish nor flood the log.

use callboard::spawn;
use callboard_tests::{
    Logs, Runner, SECOND, Scheduler, apply, assert_mentions, no_runtime, paused, settle,
};
use tokio::time::sleep;

#[derive(Debug)]
struct OnlyDebug;

struct Opaque;

type Aliased = std::io::Result<()>;

struct Failing;

#[callboard::actor]
impl Failing {
    fn display(&self) -> Aliased {
        Err(std::io::Error::other("no\ndisk"))
    }

    async fn debug(&self) -> Result<(), OnlyDebug> {
        settle().await;
        Err(OnlyDebug)
    }

    fn opaque(&self) -> Result<(), Opaque> {
        Err(Opaque)
    }

    fn echo(&self, result: Result<u8, u8>) -> Result<u8, u8> {
        result
    }
}

#[apply(paused)]
async fn an_err_is_logged_with_as_much_as_its_type_shows() {
    let (logs, actor) = (Logs::capture(), spawn(Failing));
    actor.display();
    actor.debug();
    // Its handle goes only after it has ended.
    let late = actor.opaque();
    sleep(SECOND).await;
    drop(late);
    let expected = [("display", "no\\ndisk"), ("debug", "OnlyDebug"), ("opaque", "unseen::Opaque")];
    assert_eq!(logs.warnings().len(), expected.len());
    for (line, (method, error)) in logs.warnings().iter().zip(expected) {
        assert_mentions(line, &format!("Failing.{method}"));
        assert_mentions(line, error);
    }
}

#[apply(paused)]
async fn an_ok_and_an_err_that_was_read_are_not_logged() {
    let (logs, actor) = (Logs::capture(), spawn(Failing));
    actor.echo(Ok(1));
    actor.echo(Err(1)).await.unwrap().unwrap_err();
    assert_eq!(logs.warnings(), [""; 0]);
}

#[apply(paused)]
async fn the_errs_of_feeds_and_timers_are_logged() {
    let (logs, actor) = (Logs::capture(), spawn(Failing));
    actor.feed(futures::stream::iter([Ok(1), Err(2)]), FailingRef::echo).await.unwrap();
    actor.call_after(SECOND, FailingRef::display);
    sleep(2 * SECOND).await;
    assert_eq!(logs.warnings().len(), 2);
}

#[apply(paused)]
async fn a_flood_takes_four_lines_a_second_and_hides_no_other_error() {
    let (logs, actor) = (Logs::capture(), spawn(Failing));
    for second in 1..=3 {
        (0..1000).for_each(|_| drop(actor.echo(Err(1))));
        actor.display();
        sleep(2 * SECOND).await;
        assert_eq!(logs.warnings().len(), 5 * second);
        assert_mentions(logs.warnings().last().unwrap(), "997 more of Failing.echo");
    }
}

#[apply(no_runtime)]
fn a_kill_with_a_full_mailbox_is_summarised_even_if_the_runtime_ends_at_once() {
    let logs = Logs::capture();
    Scheduler::CurrentThread.runtime().block_on(async {
        let actor = spawn(Runner);
        (0..9000).for_each(|_| drop(actor.plain(|| ())));
        actor.kill();
    });
    assert_eq!(logs.warnings().len(), 4);
    assert_mentions(&logs.warnings()[3], "8997 more of Runner.plain failed with ActorDied");
}
