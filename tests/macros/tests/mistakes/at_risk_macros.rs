//! In each method, a macro holds or may hide a use of `self`, or a later await.

#![allow(unused)]

// Only the names and arguments of these matter, and these cases are built without Tokio.
mod library {
    macro_rules! nothing {
        ($($token:tt)*) => {
            ()
        };
    }
    pub(crate) use {
        nothing as info, nothing as join, nothing as select, nothing as select_biased,
        nothing as try_join,
    };
}

use library::{info, join, select};

macro_rules! pause {
    ($($value:expr)?) => {
        get().await
    };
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
    async fn format_string(&mut self) {
        println!("{self:?}");
        get().await;
    }

    async fn format_string_in_closure(&mut self) {
        let show = || format!("{{{self:?}}}");
        get().await;
    }

    async fn format_string_in_log(&mut self) {
        info!("{self:?}");
        get().await;
    }

    async fn await_in_arguments(&mut self) {
        self.n += 1;
        assert_eq!(get().await, 1);
    }

    async fn both_in_arguments(&mut self) {
        let _ = vec![self.n, get().await];
    }

    async fn both_in_log(&mut self) {
        info!(got = %get().await, n = %self.n);
    }

    async fn break_in_log(&mut self) {
        loop {
            info!(n = %self.items.pop().map_or(0, drop), m = %if coin() { break } else { 0 });
            return;
        }
        get().await;
    }

    async fn joined(&mut self) {
        join!(get(), async { self.n += 1 });
    }

    async fn joined_after_use(&mut self) {
        self.n += 1;
        library::try_join!(get(), get());
    }

    async fn selected_after_use(&mut self) {
        self.n += 1;
        library::select_biased! { _ = get() => {} }
    }

    async fn selected_future(&mut self) {
        select! { _ = self.joined() => {} }
    }

    async fn selected_precondition(&mut self) {
        select! { _ = get(), if self.n > 0 => {} }
    }

    async fn selected_handler(&mut self) {
        select! { n = get() => { self.n = n; get().await; } }
    }

    async fn selected_in_a_loop(&mut self) {
        loop {
            select! { n = get() => self.n = n, else => break }
        }
    }

    async fn selected_in_another_syntax(&mut self) {
        select! { recv(get()) -> n => self.n = n }
    }

    async fn unknown_after_use(&mut self) {
        self.n += 1;
        pause!();
    }

    async fn unknown_with_self(&mut self) {
        pause!(self.n);
    }

    async fn unknown_in_known(&mut self) {
        self.n += 1;
        println!("{}", pause!());
    }

    async fn unknown_in_log(&mut self) {
        self.n += 1;
        info!(n = %pause!());
    }

    async fn local_macro(&mut self) {
        macro_rules! bump {
            () => {
                self.n += 1
            };
        }
        bump!();
        get().await;
    }
}

fn main() {}
