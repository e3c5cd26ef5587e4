//! How nodes tell whether they mean the same type of actor.
//!
//! A type is known by its name, so it can move to another module and keep its actors. Two types may
//! then have one name. Its path and its methods travel too, only to tell such a pair from a move.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Gives the path of a remote actor type that is part of this program.
#[derive(Debug)]
pub struct Linked(pub fn() -> &'static str);

inventory::collect!(Linked);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ActorType {
    pub(crate) name: String,
    /// `None` if its author has chosen the name, or it comes from format 1.
    pub(crate) path: Option<String>,
    /// Empty if they are not known.
    pub(crate) methods: BTreeSet<String>,
}

impl ActorType {
    /// Whether the two are one type, in the same version or another.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.name == other.name && !self.collides_with(other)
    }

    /// Whether the two are different types with one name.
    pub(crate) fn collides_with(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.path, &other.path) else { return false };
        let is_linked = |path| inventory::iter::<Linked>().any(|linked| linked.0() == path);
        let may_have_moved = || {
            (self.covers(other) || other.covers(self)) && !(is_linked(ours) && is_linked(theirs))
        };
        self.name == other.name && ours != theirs && !may_have_moved()
    }

    /// Whether it has every method of `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.methods.is_superset(&other.methods)
    }

    /// Refuses an actor of this type where one of `expected` is wanted.
    pub(crate) fn check(&self, expected: &Self) -> Result<(), String> {
        if self.is(expected) {
            Ok(())
        } else if self.name == expected.name {
            Err(format!(
                "{self} and {expected} are both known as {}: give one another name with \
                 `#[actor(remote, name = \"..\")]`, or if they are one type, give it this name",
                self.name
            ))
        } else {
            Err(format!("it is a {}, where a {} is expected", self.name, expected.name))
        }
    }
}

impl fmt::Display for ActorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path.as_ref().unwrap_or(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    inventory::submit!(Linked(|| "here::Store"));
    inventory::submit!(Linked(|| "also_here::Store"));

    fn store(path: Option<&str>, methods: &[&str]) -> ActorType {
        let methods = methods.iter().map(|&it| it.to_owned()).collect();
        ActorType { name: "Store".to_owned(), path: path.map(str::to_owned), methods }
    }

    #[test]
    fn a_move_is_told_from_a_collision() {
        let ours = store(Some("here::Store"), &["get", "clear"]);
        for (theirs, is_same) in [
            (store(Some("here::Store"), &["put"]), true),
            (store(Some("moved::Store"), &["get", "clear"]), true),
            (store(Some("moved::Store"), &["get", "clear", "put"]), true),
            (store(None, &["put"]), true),
            (store(Some("billing::Store"), &["charge", "clear"]), false),
            (store(Some("also_here::Store"), &["get", "clear"]), false),
        ] {
            assert_eq!([ours.is(&theirs), theirs.is(&ours)], [is_same; 2], "{theirs:?}");
        }
    }
}
