//! The tools that a conversation can use. Each is an actor of its own type, behind one interface.

use std::collections::BTreeMap;
use std::sync::Arc;

#[callboard::interface]
pub(crate) trait Tool {
    async fn run(&self, input: &str) -> Result<String, String>;
}

/// By the word that asks for each.
pub(crate) type Tools = Arc<BTreeMap<&'static str, ToolRef>>;

pub(crate) fn start() -> Tools {
    Arc::new(BTreeMap::from([
        ("add", callboard::spawn(Adder).into()),
        ("wait", callboard::spawn(Sleeper).into()),
    ]))
}

struct Adder;

#[callboard::actor]
impl Adder {}

#[callboard::actor]
impl Tool for Adder {
    async fn run(&self, input: &str) -> Result<String, String> {
        let number =
            |word: &str| word.parse::<i64>().map_err(|_| format!("{word:?} is no whole number"));
        let numbers = input.split_whitespace().map(|word| number(word).map(i128::from));
        Ok(numbers.sum::<Result<i128, _>>()?.to_string())
    }
}

/// Stands in for a slow search. A cancel of the turn reaches its call too.
struct Sleeper;

#[callboard::actor]
impl Sleeper {}

#[callboard::actor]
impl Tool for Sleeper {
    async fn run(&self, input: &str) -> Result<String, String> {
        let seconds =
            input.trim().parse().map_err(|_| format!("{input:?} is no number of seconds"))?;
        tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        Ok(format!("{seconds} s have passed"))
    }
}
