//! Spawning and finding by name.

use std::sync::Arc;

use callboard_core::__private::remote::Blueprint;
use callboard_core::ActorOptions;
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::codec::{self, Encoding};
use crate::engine::{
    Attached, LifeContext, PATIENCE, RemoteActor, Reservation, Shared, back_off, type_of,
};
use crate::io::Slot;
use crate::membership::{Roster, Standing};
use crate::types::{ClusterError, ClusterErrorKind, LifeId, MAX_NAME, Result, check_name};
use crate::wire::{Answer, Member, Question, Record};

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
enum NameHolder<R> {
    Nothing,
    /// An actor that is ending, and has yet to give the name up.
    Ending,
    /// An actor that is between two nodes.
    Moving,
    /// An actor whose node does not answer, and has yet to be declared dead.
    Silent(Result<R>),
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
        let encoded = node.write(|| codec::to_bytes(&arguments)).map_err(|why| {
            ClusterError::invalid(format!("the spawn's arguments cannot be sent: {why}"))
        })?;
        drop(arguments);
        let attached = *encoded.attached.unwrap_or_default();
        let record = Record {
            key: node.backend.random(),
            actor_type: type_of::<A>(),
            losses_left: Some(blueprint.max_restarts).filter(|&left| left > 0),
            blueprint,
            pin: pin.map(str::to_owned),
            arguments: encoded.bytes.into(),
            encoding: Encoding::Format2,
            references: attached.addresses.clone(),
            ..Record::default()
        };
        let size = codec::to_bytes(&record).map_or(codec::MAX_VALUE, |bytes| bytes.len());
        let limit = node.transport.max_payload().saturating_sub(OVERHEAD);
        if size > limit {
            return Err(ClusterError::invalid(format!(
                "the spawn's arguments and options have {size} bytes, and the server can store \
                 {limit}: pass large values in a call"
            )));
        }
        Ok(Self { record, attached })
    }

    /// Another actor like this one, which survives the loss of any number of nodes.
    pub(super) fn pool_member(&self, node: &Shared) -> Self {
        let (key, losses_left) = (node.backend.random(), Some(u32::MAX));
        Self { record: Record { key, losses_left, ..self.record.clone() }, ..self.clone() }
    }

    /// Whether it is meant to be used without a reference from its spawner.
    pub(super) fn can_be_found(&self) -> bool {
        self.record.blueprint.name.is_some() || self.record.blueprint.keep_alive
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
                match (self.name_holder::<A>(name).await?, clash) {
                    (NameHolder::Nothing, _) => {}
                    (NameHolder::Ending | NameHolder::Moving, _)
                    | (NameHolder::Silent(_), Clash::Fail) => {
                        continue;
                    }
                    (NameHolder::Live(actor) | NameHolder::Silent(actor), Clash::Share) => {
                        return actor;
                    }
                    (NameHolder::Live(_), Clash::Fail) => {
                        let message = format!("an actor of the cluster is named {name:?} already");
                        return Err(ClusterError::new(ClusterErrorKind::NameTaken, message));
                    }
                }
            }
            let record = spawn.record.clone();
            if let Some(reservation) = self.within_life(|context| context.prepare(record)).await?
                && let Some(actor) = self.enter::<A>(reservation, spawn.attached.clone()).await?
            {
                return Ok(actor);
            }
        }
    }

    /// Writes the actor's record, and returns `None` if its name has just been taken.
    ///
    /// This is the one step of a spawn that has an effect, and only the store can say whether it
    /// had. So it waits for that, whatever becomes of the lease or of this future.
    async fn enter<A: RemoteActor>(
        self: &Arc<Self>,
        reservation: Reservation,
        attached: Attached,
    ) -> Result<Option<A::Ref>> {
        let (node, (answer, answered)) = (self.clone(), oneshot::channel());
        let enter = async move {
            let address = reservation.address();
            // A node that has left may never hear, and gives a reference that has ended.
            if !node.left.run_until_cancelled(reservation.fill()).await.unwrap_or(Ok(true))? {
                return Ok(None);
            }
            node.run(move |engine| engine.offer(&attached.tasks));
            node.import::<A>(address).map(Some).map_err(ClusterError::invalid)
        };
        self.spawn_task(async move { drop(answer.send(enter.await)) });
        answered.await.unwrap_or_else(|_| Err(self.absence()))
    }

    pub(crate) async fn get_actor<A: RemoteActor>(self: &Arc<Self>, name: &str) -> Result<A::Ref> {
        check_name("an actor", name, MAX_NAME)?;
        let mut tries = 0_u32;
        loop {
            back_off(tries).await;
            match self.name_holder::<A>(name).await? {
                NameHolder::Live(actor) | NameHolder::Silent(actor) => return actor,
                NameHolder::Moving => tries = tries.saturating_add(1),
                NameHolder::Nothing | NameHolder::Ending => {
                    let message = format!("no live actor of the cluster is named {name:?}");
                    return Err(ClusterError::new(ClusterErrorKind::NotFound, message));
                }
            }
        }
    }

    async fn name_holder<A: RemoteActor>(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<NameHolder<A::Ref>> {
        let name = name.to_owned();
        self.within_life(move |context| async move {
            let Some(record @ Record { owner: Some(owner), .. }) =
                context.resolve(&Slot::named_actor(&name)).await?
            else {
                return Ok(NameHolder::Nothing);
            };
            // The proxy speaks up first, so an actor that is open stays alive for it.
            let checked = record.actor_type.check(&type_of::<A>());
            let actor = checked.and_then(|()| context.node.import::<A>(record.address(owner)));
            let actor = actor.map_err(|why| {
                let message = format!("the actor named {name:?} has the wrong type: {why}");
                ClusterError::new(ClusterErrorKind::WrongType, message)
            });
            let reply = timeout(PATIENCE, context.ask(owner, Question::IsOpen(record.key))).await;
            let Ok(reply) = reply else { return Ok(NameHolder::Silent(actor)) };
            match reply.map(|it| it.answer) {
                Ok(Answer::Yes) => Ok(NameHolder::Live(actor)),
                Ok(Answer::No) => Ok(NameHolder::Ending),
                Err(error) if error.kind() != ClusterErrorKind::Unavailable => Err(error),
                // Its node cannot be reached, and so keeps the name for as long as that lasts.
                Err(_) if context.life.standing(owner) == Standing::Live => {
                    Ok(NameHolder::Live(actor))
                }
                Ok(_) | Err(_) => Ok(NameHolder::Moving),
            }
        })
        .await
    }
}

impl LifeContext {
    /// All of a spawn that can be given up. Returns `None` if the name has just been taken.
    async fn prepare(self, record: Record) -> Result<Option<Reservation>> {
        let (wanted, type_name) = (&record.actor_type, &record.actor_type.name);
        let wrong_type = |message| Err(ClusterError::new(ClusterErrorKind::WrongType, message));
        let builds = |member: &Arc<Member>| member.version_of(wanted).is_some();
        let is_built = |roster: &Roster| roster.members.values().any(builds);
        let lacking = if let Some(pin) = &record.pin {
            Some(vec![self.find_node(pin).await?.1]).filter(|pinned| !builds(&pinned[0]))
        } else if is_built(&self.life.roster()) {
            None
        } else {
            let roster = self.life.fresh_roster().await;
            (!is_built(&roster)).then(|| roster.members.values().cloned().collect())
        };
        if let Some(members) = lacking {
            let mut built = members.iter().flat_map(|member| &member.builds);
            if let Some(Err(why)) =
                built.find(|it| it.name == *type_name).map(|it| it.check(wanted))
            {
                return wrong_type(format!("the cluster builds another type: {why}"));
            }
            if let Some(pin) = &record.pin {
                return wrong_type(format!(
                    "node {pin:?} does not build {type_name}: give it a factory with \
                     `NodeOptions::builds`"
                ));
            }
            tracing::warn!("no node builds {type_name} yet, so the actor waits for one that does");
        }
        Reservation::new(self, record).await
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
