//! The ways to write a receiver, an argument and a return type.

use std::borrow::Cow;

use crate::value;

#[derive(Clone, Debug, PartialEq)]
struct Point {
    x: u8,
    y: u8,
}

type Measure = Box<dyn Fn(&str) -> u8 + Send>;

#[callboard::actor]
impl Point {
    const AXES: usize = 2;

    fn origin() -> Self {
        Self { x: 0, y: 0 }
    }

    fn replace(&mut self, others: Vec<Self>) -> Option<Self> {
        others.into_iter().next().map(|other| std::mem::replace(self, other))
    }

    fn axes(&self) -> [u8; Self::AXES] {
        [self.x, self.y]
    }

    fn patterns(&self, mut a: u8, (b, c): (u8, u8), _: u8, _d: u8, Self { x, .. }: Self) -> u8 {
        a += b + c;
        self.x + a + x
    }

    const fn r#match(&self, r#type: u8) -> bool {
        self.x == r#type
    }

    #[expect(clippy::needless_arbitrary_self_type)]
    fn typed(self: &mut Self, x: u8) {
        self.x = x;
    }

    #[expect(clippy::needless_lifetimes)]
    fn named<'a>(&'a self) -> u8 {
        self.x
    }

    fn statics(&self, text: &'static str, suffix: Cow<'static, str>) -> (&'static str, String) {
        (&text[usize::from(self.x)..], suffix.into_owned())
    }

    #[expect(clippy::needless_pass_by_value, clippy::type_complexity)]
    fn callbacks(
        &self,
        trim: fn(&str) -> &str,
        skip: Box<dyn for<'a> Fn(&'a str, (u8, u8)) -> &'a str + Send>,
        measure: Measure,
    ) -> u8 {
        measure(skip(trim(" abc "), (self.x, self.y)))
    }
}

#[tokio::test]
async fn self_in_a_type_means_the_actor() {
    let point = callboard::spawn(Point::origin());
    assert_eq!(value(point.replace(vec![Point { x: 1, y: 2 }])).await, Some(Point::origin()));
    assert_eq!(value(point.axes()).await, [1, 2]);
}

#[tokio::test]
async fn arguments_can_be_patterns() {
    let point = callboard::spawn(Point::origin());
    assert_eq!(value(point.patterns(1, (2, 4), 8, 16, Point { x: 32, y: 64 })).await, 39);
}

#[tokio::test]
async fn names_can_be_raw() {
    assert!(value(callboard::spawn(Point::origin()).r#match(0)).await);
}

#[tokio::test]
async fn a_receiver_can_have_a_type_or_a_lifetime() {
    let point = callboard::spawn(Point::origin());
    point.typed(5);
    assert_eq!(value(point.named()).await, 5);
}

#[tokio::test]
async fn static_references_are_not_borrows() {
    let point = callboard::spawn(Point { x: 1, y: 0 });
    assert_eq!(value(point.statics("abc", "d".into())).await, ("bc", "d".to_owned()));
}

#[tokio::test]
async fn the_references_that_a_callback_takes_are_not_borrows() {
    let point = callboard::spawn(Point { x: 1, y: 0 });
    let call = point.callbacks(
        str::trim,
        Box::new(|text, (x, _)| &text[usize::from(x)..]),
        Box::new(|text| text.len().try_into().unwrap()),
    );
    assert_eq!(value(call).await, 2);
}

struct Physics;

#[callboard::actor]
impl Physics {
    #[expect(clippy::unused_self)]
    fn energy(&self, #[allow(non_snake_case)] M: u64) -> u64 {
        M * 9
    }
}

#[tokio::test]
async fn a_lint_that_is_allowed_on_an_argument_stays_quiet() {
    assert_eq!(callboard::spawn(Physics).energy(2).await.unwrap(), 18);
}
