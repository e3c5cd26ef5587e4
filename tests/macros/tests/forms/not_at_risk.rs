//! Methods that never await after using `self` need not say what a cancel does.

use callboard::context::{self, shield};

use crate::value;

async fn get() -> usize {
    tokio::task::yield_now().await;
    1
}

fn no() -> bool {
    false
}

macro_rules! fetch {
    () => {
        get().await
    };
}

/// Each method takes the first field from 0 to 1.
#[derive(Debug, Default)]
struct Tally(usize, [usize; 1]);

#[callboard::actor]
impl Tally {
    #[on_start]
    async fn hook(&mut self) {
        self.0 = 9;
        self.0 = get().await - 1;
    }

    async fn shared(&self) -> usize {
        self.0 * get().await
    }

    #[expect(clippy::unused_async, reason = "the form that is tested")]
    async fn no_await(&mut self) {
        self.0 += 1;
    }

    async fn assigned(&mut self) {
        self.0 = get().await;
    }

    async fn compound(&mut self) {
        self.0 += get().await;
    }

    async fn destructured(&mut self) {
        (self.0, _) = (get().await, get().await);
    }

    async fn indexed(&mut self) {
        self.1[0] += get().await;
        self.0 = self.1[0];
    }

    async fn returned(&mut self) {
        if no() {
            self.0 = 9;
            return;
        }
        self.0 = get().await;
    }

    async fn branches(&mut self) {
        if no() {
            self.0 = 9;
        } else {
            self.0 = get().await;
        }
    }

    async fn arms(&mut self) {
        match get().await {
            0 => self.0 = 9,
            1 if get().await == 1 => self.0 = get().await,
            _ => self.0 = 8,
        }
    }

    async fn let_else(&mut self) {
        let 1 = get().await else {
            self.0 = 9;
            return;
        };
        self.0 = get().await;
    }

    async fn panicked(&mut self) {
        if no() {
            unreachable!("{self:?}");
        }
        self.0 = get().await;
    }

    async fn after_a_loop(&mut self) {
        let mut sum = 0;
        while sum < 1 {
            sum += get().await;
        }
        for _ in 0..sum {
            self.0 += 1;
        }
    }

    async fn last_round(&mut self) {
        loop {
            if get().await == 0 {
                continue;
            }
            if !no() {
                self.0 += 1;
                break;
            }
        }
    }

    async fn last_round_of_outer(&mut self) {
        'outer: loop {
            for _ in 0..get().await {
                if !no() {
                    self.0 += 1;
                    break 'outer;
                }
            }
        }
    }

    async fn block_left(&mut self) {
        'block: {
            if no() {
                self.0 = 9;
                break 'block;
            }
            self.0 = get().await;
        }
    }

    async fn closure_after(&mut self) {
        let got = get().await;
        (0..got).for_each(|it| self.0 += it + 1);
    }

    #[expect(clippy::unused_async, reason = "the form that is tested")]
    async fn awaits_of_others(&mut self) {
        self.0 += 1;
        drop(async { get().await + 1 });
        let _ = async || get().await + 1;
        drop(vec![async { get().await + 1 }]);
    }

    async fn nested_item(&mut self) {
        struct Inner(usize);
        impl Inner {
            async fn get(&self) -> usize {
                self.0 + get().await
            }
        }
        self.0 = Inner(0).get().await;
    }

    async fn module_path(&mut self) {
        let make = || self::get();
        self::get().await;
        self.0 = make().await;
    }

    async fn in_a_shield(&mut self) {
        get().await;
        context::shield(async || {
            self.0 += 2;
            self.0 -= get().await;
        })
        .await;
    }

    async fn after_a_shield(&mut self) {
        let got = shield(async || get().await + get().await).await;
        self.0 = got - 1;
    }

    #[expect(clippy::unused_async, reason = "the form that is tested")]
    async fn plain_macros(&mut self) {
        self.0 += 1;
        let text = format!("{self:?} {:?}", vec![self.0; 2]);
        assert!(matches!(self.0, it if it > 0), "{text}");
        tracing::info!(total = %self.0, name = if !(no() || no()) && self.0 > 0 { "a" } else { "b" }, "{text}");
    }

    async fn escaped_braces(&mut self) {
        let selfish = 0;
        assert_eq!(format!("{{self}}{selfish}").len(), 7);
        self.0 = get().await;
    }

    async fn await_in_a_macro(&mut self) {
        assert_eq!(get().await, self.0 + 1);
        self.0 += 1;
    }

    async fn joined(&mut self) {
        let (a, b) = tokio::join!(get(), get());
        self.0 = a * b;
    }

    async fn selected(&mut self) {
        tokio::select! { biased; _ = get(), if no() => { self.0 = 9; } (1, got) = async { (1, get().await) } => self.0 = got * get().await, else => self.0 = 8, }
    }

    async fn unknown_macro(&mut self) {
        self.0 = fetch!();
    }
}

#[tokio::test]
async fn they_compile_and_run_as_written() {
    let methods = [
        TallyRef::no_await,
        TallyRef::assigned,
        TallyRef::compound,
        TallyRef::destructured,
        TallyRef::indexed,
        TallyRef::returned,
        TallyRef::branches,
        TallyRef::arms,
        TallyRef::let_else,
        TallyRef::panicked,
        TallyRef::after_a_loop,
        TallyRef::last_round,
        TallyRef::last_round_of_outer,
        TallyRef::block_left,
        TallyRef::closure_after,
        TallyRef::awaits_of_others,
        TallyRef::nested_item,
        TallyRef::module_path,
        TallyRef::in_a_shield,
        TallyRef::after_a_shield,
        TallyRef::plain_macros,
        TallyRef::escaped_braces,
        TallyRef::await_in_a_macro,
        TallyRef::joined,
        TallyRef::selected,
        TallyRef::unknown_macro,
    ];
    for (index, method) in methods.into_iter().enumerate() {
        let tally = callboard::spawn(Tally::default());
        value(method(&tally)).await;
        assert_eq!(value(tally.shared()).await, 1, "method {index}");
    }
}
