use std::future::ready;

#[derive(Clone)]
struct Worker(u8);

#[callboard::actor]
impl Worker {
    #[call(atomic)]
    fn atomic_shared(&self) {}

    #[call(atomic, interruptible)]
    async fn atomic_interruptible(&mut self) {}

    #[call(interruptible, shielded)]
    async fn interruptible_shielded(&mut self) {}

    #[call(cooperative)]
    #[call(interruptible)]
    async fn interruptible_cooperative(&mut self) {}

    #[call(interruptible)]
    async fn interruptible_shared(&self) {}

    #[call(interruptible)]
    fn interruptible_plain(&mut self) {}

    #[call(interruptible, blocking)]
    fn interruptible_blocking(&mut self) {}

    #[call(atomic)]
    fn parameter<R>(&mut self, value: R) -> R {
        value
    }

    #[call(atomic)]
    async fn projection<F: Future>(&mut self, future: F) -> F::Output {
        future.await
    }

    #[call(atomic)]
    async fn qualified_projection<F: Future>(&mut self, future: F) -> <F as Future>::Output {
        future.await
    }

    // This is one mistake, though it also leaves the method at risk.
    #[call(atomc)]
    async fn misspelt(&mut self) {
        ready(self.0).await;
    }
}

struct Misspelt(u8);

#[callboard::actor(interruptable)]
impl Misspelt {
    async fn at_risk(&mut self) {
        ready(self.0).await;
    }
}

struct Twice;

#[callboard::actor(interruptible, interruptible)]
impl Twice {}

fn main() {}
