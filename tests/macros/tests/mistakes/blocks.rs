struct Shared;

#[callboard::actor]
impl Shared {
    #[call(snapshot)]
    fn write(&mut self) {}

    #[call(priority = urgent)]
    fn health(&self) {}
}

#[callboard::actor(extend, max_concurrency = 2)]
impl Shared {
    #[on_start]
    fn start(&mut self) {}

    #[call(group = "disk")]
    async fn save(&self) {}
}

struct Local;

#[callboard::actor(local)]
impl Local {
    #[call(blocking)]
    fn scan(&self) {}
}

#[callboard::actor(extend)]
impl Local {
    fn forgot(&self) {}
}

fn main() {
    let _ = callboard::spawn(Local);
}
