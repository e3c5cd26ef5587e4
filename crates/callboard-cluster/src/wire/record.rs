//! What the store holds.
//!
//! A record is the format's number, eight random bytes, and a struct in the encoding of users'
//! values. That names its fields, so a record can gain one that has a default.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::remote::{Blueprint, Profile, RefOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Encoding};
use crate::types::{ActorType, ClusterError, ClusterErrorKind, FORMAT, Key, LifeId, Result};

/// A kind of record.
pub(crate) trait Stored: Serialize + DeserializeOwned + Send + Sync {
    /// Reads what follows the random bytes in a record of format 1.
    fn from_format_1(bytes: &[u8]) -> postcard::Result<Self>;
}

/// `None` is a *placeholder*, which the store writes before it enters a record.
impl<T: Stored> Stored for Option<T> {
    fn from_format_1(bytes: &[u8]) -> postcard::Result<Self> {
        T::from_format_1(bytes).map(Some)
    }
}

/// The `nonce` lets a writer tell its own write from another's of the same value.
pub(crate) fn encode(nonce: u64, value: &impl Stored) -> Bytes {
    let value = codec::to_bytes(value).expect("a record is checked before it is entered");
    [&[FORMAT][..], &nonce.to_be_bytes(), &value].concat().into()
}

pub(crate) fn decode<T: Stored>(payload: &[u8]) -> Result<T> {
    let malformed = |why| format!("it is malformed ({why})");
    let value = payload.get(1 + size_of::<u64>()..).unwrap_or_default();
    let read = match payload.first() {
        Some(&FORMAT) => codec::from_bytes(value).map_err(malformed),
        Some(1) => T::from_format_1(value).map_err(|why| malformed(why.to_string())),
        Some(format) => Err(format!("it has format {format}, and this node knows format {FORMAT}")),
        None => Err("it is empty".to_owned()),
    };
    read.map_err(|why| {
        let message = format!("a record in the cluster's store cannot be read: {why}");
        ClusterError::new(ClusterErrorKind::BadMessage, message)
    })
}

/// A node's lease. Each renewal writes it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// Random, and new for each life.
    pub(crate) token: u64,
    /// How long it must have gone unrenewed before another may revoke it. `None` once revoked.
    pub(crate) term: Option<Duration>,
    #[serde(skip)]
    pub(crate) is_format_1: bool,
}

/// A node. It is written once when a life begins, and once after.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// The token of its lease.
    pub(crate) token: u64,
    pub(crate) term: Duration,
    pub(crate) inbox: u64,
    pub(crate) builds: Vec<ActorType>,
    pub(crate) stage: Stage,
    #[serde(skip)]
    pub(crate) is_format_1: bool,
}

impl Member {
    /// Its own version of `wanted`, if it builds that.
    pub(crate) fn version_of(&self, wanted: &ActorType) -> Option<&ActorType> {
        self.builds.iter().find(|built| built.is(wanted))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// It is the first life under its name.
    #[default]
    First,
    /// It follows a life that was known to have ended.
    Later,
    /// Its lease has been revoked.
    Gone,
    /// It follows a life whose end nobody else had noticed.
    Restarted,
}

/// An actor that the cluster places: all that any node needs to start it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) key: Key,
    /// As the last node that ran it knew it, or else its spawner.
    pub(crate) actor_type: ActorType,
    /// Its `max_restarts` is how many are left for crashes and failed starts.
    pub(crate) blueprint: Blueprint,
    /// How many more lost nodes it survives, or `None` if its state may never be built again.
    pub(crate) losses_left: Option<u32>,
    /// The only node that may run it.
    pub(crate) pin: Option<String>,
    pub(crate) arguments: Bytes,
    pub(crate) encoding: Encoding,
    /// The actors that the arguments refer to, which must outlast every wait for a place.
    pub(crate) references: Vec<Address>,
    /// `None` when a node that has left gave it up.
    pub(crate) owner: Option<LifeId>,
    /// Whether the owner runs it, or is only finding a place for it.
    pub(crate) running: bool,
    pub(crate) restarts: u32,
    /// The lives that wanted it when it was given up. They may be too busy to speak up soon.
    pub(crate) holders: BTreeSet<LifeId>,
    /// A life that told it to stop as it moved. It stops when that says so again, or has ended.
    pub(crate) stopped_by: Option<LifeId>,
}

impl Record {
    pub(crate) fn address(&self, home: LifeId) -> Address {
        let ActorType { name: type_name, path: type_path, .. } = self.actor_type.clone();
        let profile = Profile::from(&self.blueprint);
        Address { key: self.key, type_name, type_path, profile, placed: true, home, options: None }
    }

    /// The record for `owner` to find a new place with, unless the actor's state is gone and may
    /// not be built again. Only a node that `is_lost` counts against that.
    pub(crate) fn passed_to(mut self, owner: Option<LifeId>, is_lost: bool) -> Option<Self> {
        if self.running {
            self.losses_left = Some(match self.losses_left? {
                u32::MAX => u32::MAX,
                left => left.checked_sub(is_lost.into())?,
            });
            self.restarts = self.restarts.saturating_add(1);
        }
        Some(Self { owner, running: false, ..self })
    }
}

/// What a reference travels as. One in arguments of format 1 lacks the fields that have defaults.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) key: Key,
    pub(crate) type_name: String,
    #[serde(default)]
    pub(crate) type_path: Option<String>,
    pub(crate) profile: Profile,
    /// Whether the cluster placed it, and so has a record of it. If not, it never leaves `home`.
    pub(crate) placed: bool,
    /// Where it was last known to be.
    pub(crate) home: LifeId,
    #[serde(default)]
    pub(crate) options: Option<RefOptions>,
}

impl Address {
    pub(crate) fn actor_type(&self) -> ActorType {
        let (name, path) = (self.type_name.clone(), self.type_path.clone());
        ActorType { name, path, ..ActorType::default() }
    }
}

/// A group of ranks.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GroupRecord {
    pub(crate) hub: LifeId,
}
