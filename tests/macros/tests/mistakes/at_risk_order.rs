//! Each method awaits after it uses `self`, or while it does, and gets one error.

#![allow(unused)]

use std::future::ready;

use callboard::context::{self, shield};

mod other {
    pub async fn shield(section: impl AsyncFnOnce()) {
        section().await;
    }
}

async fn get() -> usize {
    1
}

fn coin() -> bool {
    true
}

#[derive(Debug)]
struct Tally {
    n: usize,
    items: Vec<usize>,
}

#[callboard::actor]
impl Tally {
    async fn between_two_changes(&mut self) {
        self.n -= 1;
        get().await;
        get().await;
        self.n += 1;
    }

    #[call(retry)]
    async fn with_another_option(&mut self) {
        self.n += 1;
        get().await;
    }

    async fn own_method(&mut self) {
        self.between_two_changes().await;
    }

    async fn lent(&mut self) {
        ready(&mut self.n).await;
    }

    async fn receiver_before_argument(&mut self) {
        self.items.push(get().await);
    }

    async fn left_operand_first(&mut self) {
        self.n = self.n + get().await;
    }

    async fn place_with_an_effect(&mut self) {
        *self.items.last_mut().unwrap() += get().await;
    }

    async fn place_that_awaits(&mut self) {
        [0, 0][get().await] = self.n;
    }

    async fn alias(&mut self) {
        let this = self;
        get().await;
        this.n += 1;
    }

    async fn closure(&mut self) {
        let mut bump = || self.n += 1;
        get().await;
        bump();
    }

    async fn async_block(&mut self) {
        async { self.n += 1 }.await;
    }

    async fn shield_after_use(&mut self) {
        self.n += 1;
        context::shield(async || get().await).await;
    }

    async fn await_after_shield(&mut self) {
        shield(async || self.n += 1).await;
        get().await;
    }

    async fn shield_not_awaited_at_once(&mut self) {
        Box::pin(shield(async || self.n += 1)).await;
    }

    async fn another_shield(&mut self) {
        other::shield(async || self.n += 1).await;
    }
}

fn main() {}
