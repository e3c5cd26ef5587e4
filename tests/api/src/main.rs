//! Prints the public API in a file of rustdoc's JSON, one item to a line.

use std::error::Error;
use std::io::{self, Write};

/// Auto traits that follow from private fields, and are no promise.
const UNPROMISED: [&str; 4] = ["::Freeze", "::UnsafeUnpin", "::UnwindSafe", "::RefUnwindSafe"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: callboard-api FILE.json")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let mut out = io::stdout().lock();
    for line in api.items().map(ToString::to_string) {
        let implemented = line.split_once(" for ").map_or("", |(before, _)| before);
        if !UNPROMISED.iter().any(|name| implemented.ends_with(name)) {
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}
