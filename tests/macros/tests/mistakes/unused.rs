#![deny(unused)]

struct Worker;

#[callboard::actor]
impl Worker {
    fn called(&self) {
        self.called_directly();
    }

    fn called_directly(&self) {}

    fn never_called(&self) {}

    #[expect(dead_code, reason = "it is kept for later")]
    fn not_called_yet(&self) {}
}

fn worker() -> WorkerRef {
    callboard::spawn(Worker)
}

fn main() {
    worker().called();
    worker();
}
