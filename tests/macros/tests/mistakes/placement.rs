#[callboard::actor]
struct OnStruct;

struct NoInterface;

#[callboard::actor]
impl NoInterface {}

#[callboard::actor]
impl Clone for NoInterface {
    #[call(blocking)]
    fn clone(&self) -> Self {
        Self
    }
}

struct Borrows<'a>(&'a str);

#[callboard::actor]
impl<'a> Borrows<'a> {}

trait Shape {}

#[callboard::actor]
impl dyn Shape {}

fn main() {}
