//! The secret that a viewer must show.

use std::collections::HashSet;
use std::{fmt, io};

use subtle::ConstantTimeEq;

/// In characters. The longest leaves room for the rest of a request's target.
const LENGTHS: std::ops::RangeInclusive<usize> = 32..=512;

/// How many different pairs of neighbours a token must have, other than those of a run like `aa` or
/// `12`. Random hexadecimal of the least length has about 26.
const LEAST_VARIETY: usize = 12;

/// 128 random bits from the operating system, in hexadecimal.
pub(crate) fn random_text() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

#[derive(Clone)]
pub(crate) struct Token(String);

impl Token {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    /// Refuses one that a URL would change, or that is plainly easy to guess. No error quotes it.
    pub(crate) fn checked(self) -> io::Result<Self> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._~".contains(it);
        let pairs = self.0.as_bytes().windows(2).filter(|pair| pair[0].abs_diff(pair[1]) > 1);
        let fault = if let Some((at, odd)) = (1..).zip(self.0.chars()).find(|it| !is_plain(it.1)) {
            format!("has {odd:?} as character {at}, where only letters, digits and -._~ may be")
        } else if !LENGTHS.contains(&self.0.len()) {
            let (length, least, most) = (self.0.len(), LENGTHS.start(), LENGTHS.end());
            format!("has {length} characters, and needs from {least} to {most}")
        } else if pairs.collect::<HashSet<_>>().len() < LEAST_VARIETY {
            "is too regular, and could be guessed".to_owned()
        } else {
            return Ok(self);
        };
        let why = format!("the dashboard's token {fault}: `openssl rand -hex 16` makes a good one");
        Err(io::Error::new(io::ErrorKind::InvalidInput, why))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes as long for a near miss as for a wild one.
    pub(crate) fn matches(&self, shown: &str) -> bool {
        self.0.as_bytes().ct_eq(shown.as_bytes()).into()
    }
}

/// Keeps the secret out of logs.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
