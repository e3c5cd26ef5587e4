//! The program's words, on their way into a reply or a search.

use callboard_core::__private::inspect::Word;
use serde::Deserialize;

use crate::refusal::Refusal;

const MAX_NAME: usize = 200;
const MAX_MESSAGE: usize = 1000;

pub(super) fn name(text: &str) -> String {
    clip(text, MAX_NAME)
}

pub(super) fn message(text: &str) -> String {
    clip(text, MAX_MESSAGE)
}

fn clip(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The one of `choices` that has this word.
pub(super) fn choose<T: Word>(word: &str, choices: &[T]) -> Result<T, Refusal> {
    choices.iter().copied().find(|choice| choice.word() == word).ok_or_else(|| {
        let choices: Vec<_> = choices.iter().map(|choice| choice.word()).collect();
        Refusal::malformed(format!("expected one of {}, not {word:?}", choices.join(", ")))
    })
}

/// What was typed into a search box. It ignores case and surrounding space.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct Search(String);

impl From<String> for Search {
    fn from(typed: String) -> Self {
        Self(typed.trim().to_lowercase())
    }
}

impl Search {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Looks only at what a reply would show, since a million tasks may share one huge name.
    pub(super) fn finds(&self, text: &str) -> bool {
        self.is_empty() || name(text).to_lowercase().contains(&self.0)
    }

    /// The id that was typed, with or without the `#` that the page shows.
    pub(super) fn id<T: std::str::FromStr>(&self) -> Option<T> {
        self.0.trim_start_matches('#').parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_clipped_between_characters() {
        assert_eq!(clip("äöü", 3), "äöü");
        assert_eq!(clip("äöü", 2), "äö…");
    }
}
