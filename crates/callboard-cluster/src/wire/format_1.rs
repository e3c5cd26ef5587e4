//! Reading the records of format 1, which are postcard. Each becomes format 2 when next written.
//!
//! Postcard names no fields, so a struct is read as the tuple of them.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::remote::{Blueprint, Profile};
use postcard::{Result, from_bytes};
use serde::Deserialize;

use super::{Address, Claim, GroupRecord, Member, Record, Stage, Stored};
use crate::codec::Encoding;
use crate::types::{ActorType, Key, LifeId};

impl Stored for Claim {
    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        let (token, term) = from_bytes(bytes)?;
        Ok(Self { token, term, is_format_1: true })
    }
}

impl Stored for Member {
    /// It counts as building nothing, since it could not be asked to.
    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        let (name, token, term, inbox, _builds, stage) =
            from_bytes::<(String, u64, Duration, u64, Vec<String>, Stage)>(bytes)?;
        Ok(Self { name, token, term, inbox, builds: Vec::new(), stage, is_format_1: true })
    }
}

impl Stored for GroupRecord {
    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        Ok(Self { hub: from_bytes(bytes)? })
    }
}

#[derive(Deserialize)]
struct OldRecord {
    key: Key,
    type_name: String,
    blueprint: Blueprint,
    pin: Option<String>,
    arguments: Bytes,
    references: Vec<(Key, String, Profile, bool, LifeId)>,
    owner: Option<LifeId>,
    running: bool,
    restarts: u32,
}

impl Stored for Record {
    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        let old: OldRecord = from_bytes(bytes)?;
        let address = |(key, type_name, profile, placed, home)| Address {
            key,
            type_name,
            type_path: None,
            profile,
            placed,
            home,
            options: None,
        };
        Ok(Self {
            key: old.key,
            actor_type: ActorType { name: old.type_name, ..ActorType::default() },
            losses_left: Some(old.blueprint.max_restarts).filter(|&left| left > 0),
            blueprint: old.blueprint,
            pin: old.pin,
            arguments: old.arguments,
            encoding: Encoding::Format1,
            references: old.references.into_iter().map(address).collect(),
            owner: old.owner,
            running: old.running,
            restarts: old.restarts,
            holders: BTreeSet::new(),
            stopped_by: None,
        })
    }
}
