//! Borrowed arguments are copied when the call is submitted.

use std::ffi::OsStr;
use std::path::Path;

use callboard::{Emitter, spawn};

use crate::{soon, value};

#[derive(Clone)]
struct Point(i32, i32);

struct Desk(String);

#[callboard::actor]
#[allow(clippy::unused_self)]
impl Desk {
    fn append(&mut self, text: &str, suffix: Option<&str>) -> String {
        self.0.extend([text, suffix.unwrap_or_default()]);
        self.0.clone()
    }

    #[call(retry)]
    async fn sum(&self, numbers: &[i32], &Point(x, y): &Point) -> i32 {
        tokio::task::yield_now().await;
        numbers.iter().sum::<i32>() + x + y
    }

    #[call(blocking)]
    fn has_extension(&self, path: &Path, extension: &OsStr) -> bool {
        path.extension() == Some(extension)
    }

    async fn longer<'a, T: Clone>(&self, left: &'a [T], right: &'a [T]) -> Vec<T> {
        tokio::task::yield_now().await;
        if left.len() > right.len() { left } else { right }.to_vec()
    }

    #[call(stream)]
    async fn words(&self, text: &str, out: Emitter<String>) {
        for word in text.split(' ') {
            out.send(word.to_owned()).await;
        }
    }
}

#[tokio::test]
async fn the_caller_may_change_or_drop_what_it_lent() {
    let (desk, mut text) = (spawn(Desk(String::new())), "one".to_owned());
    let first = desk.append(&text, Some("!"));
    text.replace_range(.., "two");
    let (second, mut words) = (desk.append(&text, None), desk.words(&text));
    drop(text);
    assert_eq!([value(first).await, value(second).await], ["one!", "one!two"]);
    assert_eq!(soon(words.next()).await.unwrap().unwrap(), "two");

    assert_eq!(value(desk.sum(&[1, 2], &Point(3, 4))).await, 10);
    assert!(value(desk.has_extension(Path::new("a.txt"), OsStr::new("txt"))).await);
    assert_eq!(value(desk.longer(&['a'], &['b', 'c'])).await, ['b', 'c']);
}
