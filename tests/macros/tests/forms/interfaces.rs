//! One reference type over different actors.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use callboard::{ActorOptions, Emitter, TaskErrorKind, TaskOptions, cancel, spawn};
use futures::TryStreamExt;

use crate::{settle, soon, value};

#[callboard::interface]
trait Tool {
    /// Runs it.
    async fn run(&self, input: &str) -> String;
    fn uses(&mut self, more: u32) -> u32;
    #[call(stream)]
    async fn lines(&self, count: u32, out: Emitter<u32>);
    #[cfg(any())]
    fn absent(&self, value: NoSuchType);
}

struct Echo(u32);

#[callboard::actor]
impl Echo {}

#[callboard::actor]
impl Tool for Echo {
    async fn run(&self, input: &str) -> String {
        if input == "hang" {
            std::future::pending::<()>().await;
        }
        input.to_owned()
    }

    fn uses(&mut self, more: u32) -> u32 {
        self.0 += more;
        self.0
    }

    #[call(stream)]
    async fn lines(&self, count: u32, out: Emitter<u32>) {
        for line in 0..count {
            out.send(line).await;
        }
    }
}

/// A mock that is generic and local.
struct Mock<T>(Rc<str>, PhantomData<T>);

#[callboard::actor(local)]
impl<T> Mock<T> {}

#[callboard::actor(local)]
impl<T> Tool for Mock<T> {
    async fn run(&self, _: &str) -> String {
        let text = self.0.clone();
        tokio::task::yield_now().await;
        text.to_string()
    }

    #[call(priority = high)]
    fn uses(&mut self, _more: u32) -> u32 {
        0
    }

    #[call(stream)]
    async fn lines(&self, _count: u32, _out: Emitter<u32>) {}
}

#[tokio::test]
async fn an_actor_a_pool_and_a_mock_share_one_reference_type() {
    let options = ActorOptions::new();
    let echo = spawn(Echo(0));
    let pool = options.spawn_pool(2, async || Ok::<_, String>(Echo(0))).unwrap();
    let mock = options
        .spawn_on_thread(async || Ok::<_, String>(Mock::<Rc<u8>>("canned".into(), PhantomData)));
    let tools: Vec<ToolRef> = vec![(&echo).into(), pool.into(), mock.unwrap().into()];

    for (tool, answer) in tools.iter().zip(["hi", "hi", "canned"]) {
        assert_eq!(value(tool.run("hi")).await, answer);
    }
    assert_eq!(soon(tools[1].lines(3).try_collect::<Vec<_>>()).await.unwrap(), [0, 1, 2]);
    assert_eq!((value(tools[0].uses(2)).await, value(echo.uses(3)).await), (2, 5));
    assert_eq!(tools[0].id(), echo.id());
    assert_eq!(tools.iter().chain(&tools).map(|it| it.id()).collect::<HashSet<_>>().len(), 3);
    assert_eq!(tools[0], ToolRef::from(echo));
}

#[tokio::test(start_paused = true)]
async fn it_does_all_that_an_actors_own_reference_does() {
    let second = Duration::from_secs(1);
    let tool = ToolRef::from(spawn(Echo(0)).with(TaskOptions::new().timeout(second)));
    let error = tool.with(TaskOptions::new().detached()).run("hang").await.unwrap_err();
    assert_eq!(error.kind(), TaskErrorKind::DeadlineExceeded);
    assert!(error.to_string().starts_with("Echo.run"));

    let call = tool.run("hang");
    settle().await;
    cancel(&call, true);
    assert_eq!(call.await.unwrap_err().kind(), TaskErrorKind::Cancelled);

    tool.call_after(second, |tool| tool.uses(1));
    tool.reserve().await.unwrap().call(|tool| tool.uses(10));
    tokio::time::sleep(2 * second).await;
    let weak = tool.downgrade();
    assert_eq!(value(weak.upgrade().unwrap().uses(0)).await, 11);

    let ended = tool.join();
    drop(tool);
    soon(ended).await;
    assert!(weak.upgrade().is_none());
}

mod handlers {
    #[callboard::interface]
    pub(super) trait Handler<M: Clone> {
        fn handle(&mut self, message: &M) -> Vec<M>;
    }
}

#[callboard::actor]
impl<M: Clone> handlers::Handler<M> for Echo {
    fn handle(&mut self, message: &M) -> Vec<M> {
        self.0 += 1;
        vec![message.clone(); self.0 as usize]
    }
}

#[tokio::test]
async fn one_actor_serves_a_generic_interface_for_several_types() {
    let echo = spawn(Echo(0));
    let (numbers, letters) = (handlers::HandlerRef::from(&echo), handlers::HandlerRef::from(&echo));
    assert_eq!(value(numbers.handle(&7)).await, [7]);
    assert_eq!(value(letters.handle(&'x')).await, ['x', 'x']);
}
