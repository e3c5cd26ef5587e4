//! A conversation. Nothing here saves anything: each `&mut self` call is one commit.

use std::time::Duration;

use callboard::{Emitter, context};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::tools::Tools;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Chat {
    lines: Vec<String>,
    #[serde(skip)]
    tools: Tools,
}

impl Chat {
    pub(crate) fn equip(&mut self, tools: &Tools) {
        self.tools = tools.clone();
    }
}

#[callboard::actor(stored)]
impl Chat {
    /// The words go out as they come, and only the stream's end confirms them. If the turn is cancelled or
    /// fails, the question is taken back too.
    #[call(stream)]
    pub(crate) async fn turn(&mut self, question: &str, out: Emitter<String>) -> Result<(), Error> {
        self.lines.push(format!("user: {question}"));
        let (word, input) = question.split_once(' ').unwrap_or((question, ""));
        let answer = if let Some(tool) = self.tools.get(word) {
            out.send(format!("(using {word})")).await;
            format!("The tool says: {}", tool.run(input).await??)
        } else {
            format!("That is line {} of our conversation.", self.lines.len())
        };
        // Stands in for a model.
        for word in answer.split_whitespace() {
            tokio::time::sleep(Duration::from_millis(20)).await;
            out.send(word.to_owned()).await;
        }
        self.lines.push(format!("agent: {answer}"));
        Ok(())
    }

    pub(crate) fn remind(&mut self, text: &str, seconds: u64) {
        let key = context::key().expect("a stored actor has one");
        context::outbox::<Self>(&key).after(Duration::from_secs(seconds)).ring(text);
        self.lines.push(format!("agent: I will remind you in {seconds} s."));
    }

    fn ring(&mut self, text: &str) {
        self.lines.push(format!("reminder: {text}"));
    }

    #[call(snapshot)]
    pub(crate) fn history(&self) -> Vec<String> {
        self.lines.clone()
    }
}
