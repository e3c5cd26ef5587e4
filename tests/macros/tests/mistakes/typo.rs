struct Counter(u64);

#[callboard::actor]
impl Counter {
    fn add(&mut self) {
        let step = 1
        self.0 += step;
    }
}

fn main() {}
