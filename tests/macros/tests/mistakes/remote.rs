struct NoFeature;

#[callboard::actor(remote)]
impl NoFeature {
    fn generic<T>(&self, _value: T) {}

    fn opaque(&self, _text: impl Into<String>) {}

    #[call(local)]
    fn allowed<T: Send + 'static>(&self, _value: T) {}
}

struct Generic<T>(T);

#[callboard::actor(remote)]
impl<T> Generic<T> {
    fn call(&self) {}
}

struct NotRemote;

#[callboard::actor(name = "Other")]
impl NotRemote {}

fn main() {}
