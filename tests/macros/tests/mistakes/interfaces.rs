#[callboard::interface]
struct NoTrait;

#[callboard::interface]
trait Loose {
    type Item;

    fn new() -> u8;

    fn generic<T>(&self, value: T);

    fn myself(&self) -> Box<Self>;

    fn default(&self) {}

    #[call(blocking)]
    fn option(&self);
}

#[callboard::interface]
trait Tool {
    fn run(&self);
}

struct Forgot;

#[callboard::actor]
impl Forgot {}

impl Tool for Forgot {
    fn run(&self) {}
}

struct Other;

#[callboard::actor]
impl Other {}

#[async_trait::async_trait]
trait Repository {
    async fn load(&self) -> Result<(), std::fmt::Error>;
}

#[callboard::actor]
#[async_trait::async_trait]
impl Repository for Other {
    async fn load(&self) -> Result<(), std::fmt::Error> {
        Ok(())
    }
}

struct NoRoom;

#[callboard::actor(implements = Repository)]
impl NoRoom {
    fn load(&self) -> Result<(), std::fmt::Error> {
        Ok(())
    }
}

fn main() {
    let _: ToolRef = callboard::spawn(Other).into();
}
