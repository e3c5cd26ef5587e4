struct NoFeature;

#[callboard::actor(stored)]
impl NoFeature {
    #[on_stop]
    fn save(&mut self) {}

    #[call(blocking)]
    fn slow(&mut self) {}

    fn opaque(&self, _text: impl Into<String>) {}
}

struct Generic<T>(T);

#[callboard::actor(stored)]
impl<T> Generic<T> {}

struct NotStored;

#[callboard::actor(version = 2)]
impl NotStored {}

fn main() {}
