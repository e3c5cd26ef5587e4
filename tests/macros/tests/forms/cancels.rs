//! Each way of saying what a cancel does lets a method at risk compile.

use std::future::pending;

use callboard::Emitter;
use tokio::task::yield_now;

use crate::{settle, soon, value};

#[derive(Clone)]
struct Chosen(u8);

impl Chosen {
    async fn bump(&mut self) -> u8 {
        self.0 += 1;
        yield_now().await;
        self.0
    }
}

#[callboard::actor]
impl Chosen {
    #[call(atomic)]
    async fn atomic(&mut self) -> u8 {
        self.bump().await
    }

    #[call(shielded)]
    async fn shielded(&mut self) -> u8 {
        self.bump().await
    }

    #[call(cooperative)]
    async fn cooperative(&mut self) -> u8 {
        self.bump().await
    }

    #[call(interruptible, retry)]
    async fn interruptible(&mut self) -> u8 {
        self.bump().await
    }

    #[call(atomic, shielded, retry)]
    async fn atomic_shielded(&mut self) -> u8 {
        self.bump().await
    }

    #[call(atomic, cooperative)]
    async fn atomic_cooperative(&mut self) -> u8 {
        self.bump().await
    }

    #[call(atomic, blocking)]
    fn atomic_blocking(&mut self) -> u8 {
        self.0 += 1;
        self.0
    }

    #[call(atomic)]
    fn atomic_generic<T, E>(&mut self, make: impl FnOnce(u8) -> Result<T, E>) -> Result<T, E> {
        make(self.0)
    }

    #[call(atomic, stream)]
    async fn atomic_stream<T: From<u8>>(&mut self, out: Emitter<T>) {
        out.send(self.bump().await.into()).await;
    }
}

#[tokio::test]
async fn each_choice_is_accepted() {
    let chosen = callboard::spawn(Chosen(0));
    assert_eq!(value(chosen.atomic()).await, 1);
    assert_eq!(value(chosen.shielded()).await, 2);
    assert_eq!(value(chosen.cooperative()).await, 3);
    assert_eq!(value(chosen.interruptible()).await, 4);
    assert_eq!(value(chosen.atomic_shielded()).await, 5);
    assert_eq!(value(chosen.atomic_cooperative()).await, 6);
    assert_eq!(value(chosen.atomic_blocking()).await, 7);
    assert_eq!(value(chosen.atomic_generic(Ok::<_, ()>)).await, Ok(7));
    assert_eq!(soon(chosen.atomic_stream::<u32>().next()).await.unwrap().unwrap(), 8);
}

struct Vouched(u8);

#[callboard::actor(interruptible)]
impl Vouched {
    async fn stick(&mut self) {
        self.0 += 1;
        pending::<()>().await;
    }

    #[call(shielded)]
    async fn finish(&mut self) {
        self.0 += 1;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        self.0 += 1;
    }

    fn total(&self) -> u8 {
        self.0
    }
}

#[tokio::test(start_paused = true)]
async fn an_interruptible_actor_keeps_a_dropped_methods_changes() {
    let vouched = callboard::spawn(Vouched(0));
    let call = vouched.stick();
    settle().await;
    callboard::cancel(&call, true);
    assert_eq!(value(vouched.total()).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_methods_choice_wins_over_its_actors() {
    let vouched = callboard::spawn(Vouched(0));
    let call = vouched.finish();
    settle().await;
    callboard::cancel(&call, true);
    assert_eq!(value(vouched.total()).await, 2);
}
