//! Spawning and finding by name.

use std::sync::Arc;

use callboard_core::__private::remote::Blueprint;
use callboard_core::ActorOptions;
use serde::Serialize;

use crate::endpoint::RemoteActor;
use crate::error::{ClusterError, ClusterErrorKind, Result};
use crate::frame::{Answer, Question};
use crate::membership::{LifeId, Member, Roster};
use crate::placement::Record;
use crate::shared::{Agent, Shared, back_off, random};
use crate::store;
use crate::subjects::{MAX_NAME, Slot, check_name};
use crate::value::Attached;

/// What a stored message needs beside its record.
const OVERHEAD: usize = 4 << 10;

/// An actor that is yet to be entered.
#[derive(Clone)]
pub(crate) struct Spawn {
    record: Record,
    attached: Attached,
}

/// What a spawn does if a live actor has its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clash {
    Fail,
    Share,
}

/// What has a name.
enum Bearer<R> {
    Nothing,
    /// An actor that is ending, and has yet to give the name up.
    Ending,
    /// An actor that is between two nodes.
    Moving,
    Live(Result<R>),
}

impl Spawn {
    pub(crate) fn new<A: RemoteActor>(
        node: &Arc<Shared>,
        options: &ActorOptions,
        arguments: impl Serialize,
        pin: Option<&str>,
    ) -> Result<Self> {
        let blueprint = Blueprint::new(options, A::__SPEC)?;
        blueprint.name.iter().try_for_each(|name| check_name("an actor", name, MAX_NAME))?;
        pin.iter().try_for_each(|name| check_name("a node", name, MAX_NAME))?;
        let encoded = node.encode(&arguments).map_err(|why| {
            ClusterError::invalid(format!("the spawn's arguments cannot be sent: {why}"))
        })?;
        drop(arguments);
        let attached = *encoded.attached.unwrap_or_default();
        let record = Record {
            key: random(),
            type_name: A::__SPEC.name.to_owned(),
            blueprint,
            pin: pin.map(str::to_owned),
            arguments: encoded.bytes.into(),
            references: attached.addresses.clone(),
            owner: None,
            running: false,
            restarts: 0,
        };
        let size = store::encode(0, &record).len();
        let limit = node.client.max_payload().saturating_sub(OVERHEAD);
        if size > limit {
            return Err(ClusterError::invalid(format!(
                "the spawn's arguments and options have {size} bytes, and the server can store \
                 {limit}: pass large values in a call"
            )));
        }
        Ok(Self { record, attached })
    }
}

impl Shared {
    pub(crate) async fn spawn<A: RemoteActor>(
        self: &Arc<Self>,
        spawn: Spawn,
        clash: Clash,
    ) -> Result<A::Ref> {
        let name = spawn.record.blueprint.name.clone();
        if clash == Clash::Share && name.is_none() {
            return Err(callboard_core::SpawnError::NoName.into());
        }
        let mut tries = 0_u32;
        loop {
            back_off(tries).await;
            tries = tries.saturating_add(1);
            if let Some(name) = &name {
                match (self.bearer::<A>(name).await?, clash) {
                    (Bearer::Nothing, _) => {}
                    (Bearer::Ending | Bearer::Moving, _) => continue,
                    (Bearer::Live(actor), Clash::Share) => return actor,
                    (Bearer::Live(_), Clash::Fail) => {
                        let message = format!("an actor of the cluster is named {name:?} already");
                        return Err(ClusterError::new(ClusterErrorKind::NameTaken, message));
                    }
                }
            }
            let spawn = spawn.clone();
            if let Some(actor) = self.within_life(|agent| agent.enter::<A>(spawn)).await? {
                return Ok(actor);
            }
        }
    }

    pub(crate) async fn get_actor<A: RemoteActor>(self: &Arc<Self>, name: &str) -> Result<A::Ref> {
        check_name("an actor", name, MAX_NAME)?;
        let mut tries = 0_u32;
        loop {
            back_off(tries).await;
            match self.bearer::<A>(name).await? {
                Bearer::Live(actor) => return actor,
                Bearer::Moving => tries = tries.saturating_add(1),
                Bearer::Nothing | Bearer::Ending => {
                    let message = format!("no live actor of the cluster is named {name:?}");
                    return Err(ClusterError::new(ClusterErrorKind::NotFound, message));
                }
            }
        }
    }

    async fn bearer<A: RemoteActor>(self: &Arc<Self>, name: &str) -> Result<Bearer<A::Ref>> {
        let name = name.to_owned();
        self.within_life(move |agent| async move {
            let Some(record @ Record { owner: Some(owner), .. }) =
                agent.resolve(&Slot::named_actor(&name)).await?
            else {
                return Ok(Bearer::Nothing);
            };
            // The proxy speaks up first, so an actor that is open stays alive for it.
            let actor = agent.node.import::<A>(record.address(owner)).map_err(|why| {
                let message = format!("the actor named {name:?} has the wrong type: {why}");
                ClusterError::new(ClusterErrorKind::WrongType, message)
            });
            match agent.ask(owner, Question::IsOpen(record.key)).await.map(|it| it.answer) {
                Ok(Answer::Yes) => Ok(Bearer::Live(actor)),
                Ok(Answer::No) => Ok(Bearer::Ending),
                Err(error) if error.kind() != ClusterErrorKind::Unavailable => Err(error),
                Ok(_) | Err(_) => Ok(Bearer::Moving),
            }
        })
        .await
    }
}

impl Agent {
    /// Returns `None` if the name has just been taken.
    async fn enter<A: RemoteActor>(self, spawn: Spawn) -> Result<Option<A::Ref>> {
        let Spawn { record, attached } = spawn;
        let type_name = &record.type_name;
        let is_built = |roster: Arc<Roster>| {
            roster.members.values().any(|member| member.builds.contains(type_name))
        };
        if let Some(pin) = &record.pin {
            if !self.find_node(pin).await?.1.builds.contains(type_name) {
                let message = format!(
                    "node {pin:?} does not build {type_name}: give it a factory with \
                     `NodeOptions::builds`"
                );
                return Err(ClusterError::new(ClusterErrorKind::WrongType, message));
            }
        } else if !is_built(self.life.roster()) && !is_built(self.life.fresh_roster().await) {
            tracing::warn!("no node builds {type_name} yet, so the actor waits for one that does");
        }
        let address = record.address(self.life.id);
        if !self.create(record).await? {
            return Ok(None);
        }
        self.run(move |engine| engine.offer(&attached.tasks));
        self.node.import::<A>(address).map(Some).map_err(ClusterError::invalid)
    }

    pub(crate) async fn find_node(&self, name: &str) -> Result<(LifeId, Arc<Member>)> {
        check_name("a node", name, MAX_NAME)?;
        let roster = self.life.fresh_roster().await;
        roster.find(name).map(|(life, member)| (life, member.clone())).ok_or_else(|| {
            let message = format!("no live node of the cluster is named {name:?}");
            ClusterError::new(ClusterErrorKind::NotFound, message)
        })
    }
}
