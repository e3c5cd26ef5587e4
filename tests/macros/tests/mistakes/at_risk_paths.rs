//! In each method, one path awaits after it has used `self`.

#![allow(unused)]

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
    async fn one_branch(&mut self) {
        if coin() {
            self.n += 1;
        }
        get().await;
    }

    async fn else_branch(&mut self) {
        if coin() {
            return;
        } else {
            self.n += 1;
        }
        get().await;
    }

    async fn condition(&mut self) {
        if self.n == 0 {
            get().await;
        }
    }

    async fn one_arm(&mut self) {
        match coin() {
            true => self.n += 1,
            false => {}
        }
        get().await;
    }

    async fn failed_guard(&mut self) {
        match coin() {
            true if self.items.pop().is_some() => {}
            _ => _ = get().await,
        }
    }

    async fn let_else(&mut self) {
        let Some(_) = self.items.pop() else { return };
        get().await;
    }

    async fn skipped_return(&mut self) {
        self.n += 1;
        let _ = coin() || return;
        get().await;
    }

    async fn removed_return(&mut self) {
        self.n += 1;
        #[cfg(any())]
        return;
        get().await;
    }

    async fn next_round(&mut self) {
        loop {
            self.n += get().await;
        }
    }

    async fn next_round_of_for(&mut self) {
        for _ in 0..2 {
            self.n += get().await;
        }
    }

    async fn next_condition(&mut self) {
        while get().await > 0 {
            self.n += 1;
        }
    }

    async fn iterator(&mut self) {
        for _ in self.items.drain(..) {
            get().await;
        }
    }

    async fn no_round(&mut self) {
        self.n += 1;
        while coin() {
            return;
        }
        get().await;
    }

    async fn continued(&mut self) {
        loop {
            get().await;
            if coin() {
                self.n += 1;
                continue;
            }
            break;
        }
    }

    async fn continued_outer(&mut self) {
        'outer: loop {
            get().await;
            loop {
                self.n += 1;
                continue 'outer;
            }
        }
    }

    async fn broken(&mut self) {
        loop {
            self.n += 1;
            break;
        }
        get().await;
    }

    async fn broken_outer(&mut self) {
        'outer: loop {
            loop {
                self.n += 1;
                break 'outer;
            }
            return;
        }
        get().await;
    }

    async fn broken_block(&mut self) {
        'block: {
            if coin() {
                self.n += 1;
                break 'block;
            }
            return;
        }
        get().await;
    }
}

fn main() {}
