use std::borrow::Cow;
use std::sync::Arc;

struct Book(String);

#[callboard::actor]
impl Book {
    fn mutable_borrow(&mut self, _text: &mut String) {}

    fn opaque_borrow(&mut self, _text: &impl ToString) {}

    fn cannot_be_copied(&mut self, _file: &std::fs::File) {}

    fn nested_borrow(&mut self, _texts: Vec<Option<&str>>) {}

    fn lifetime_argument<'a>(&mut self, _text: Cow<'a, str>) {}

    fn borrowed_result(&self) -> &str {
        &self.0
    }

    fn opaque_result(&self) -> impl Iterator<Item = u8> {
        0..1
    }

    fn never(&self) -> ! {
        panic!()
    }

    fn by_value(self) {}

    fn by_arc(self: Arc<Self>) {}

    fn for_ever(&'static self) {}

    unsafe fn not_safe(&self) {}

    fn fine(&self) {}
}

// Code that uses the actor adds no errors.
fn main() {
    let book: BookRef = callboard::spawn(Book(String::new()));
    book.mutable_borrow(&mut String::new());
    book.by_value();
    book.fine();
}
