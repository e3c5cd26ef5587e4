//! Named amounts that actors hold while they live.

use std::collections::{BTreeMap, HashMap};

use tokio::sync::oneshot;

use crate::types::ActorId;

pub(super) type Needs = BTreeMap<String, u64>;

/// Grants go to the oldest actor whose needs fit, so a large need holds up no smaller one.
#[derive(Default)]
pub(super) struct Resources {
    free: HashMap<String, u64>,
    /// Grouped by need, so that a release looks at each kind of need and not at each actor.
    waiting: BTreeMap<Needs, BTreeMap<ActorId, oneshot::Sender<()>>>,
}

/// The actors to tell, once the lock is let go.
pub(super) type Grants = Vec<oneshot::Sender<()>>;

impl Resources {
    pub(super) fn add(&mut self, name: &str, amount: u64) -> Grants {
        self.put(name, amount);
        self.grant()
    }

    /// Takes `needs` at once, or else returns what will say that they have been taken.
    pub(super) fn request(
        &mut self,
        actor: ActorId,
        needs: &Needs,
    ) -> Option<oneshot::Receiver<()>> {
        if self.fits(needs) {
            self.take(needs);
            return None;
        }
        let (grant, granted) = oneshot::channel();
        self.waiting.entry(needs.clone()).or_default().insert(actor, grant);
        Some(granted)
    }

    /// Withdraws the request of an actor that has ended, or frees what it was granted.
    pub(super) fn release(&mut self, actor: ActorId, needs: &Needs) -> Grants {
        if self.dequeue(actor, needs).is_none() {
            for (name, &amount) in needs {
                self.put(name, amount);
            }
        }
        self.grant()
    }

    fn grant(&mut self) -> Grants {
        let mut grants = Vec::new();
        loop {
            let fitting = self.waiting.iter().filter(|(needs, _)| self.fits(needs));
            let oldest =
                fitting.filter_map(|(needs, actors)| Some((*actors.keys().next()?, needs))).min();
            let Some((actor, needs)) = oldest else { return grants };
            let needs = needs.clone();
            self.take(&needs);
            grants.extend(self.dequeue(actor, &needs));
        }
    }

    fn dequeue(&mut self, actor: ActorId, needs: &Needs) -> Option<oneshot::Sender<()>> {
        let actors = self.waiting.get_mut(needs)?;
        let grant = actors.remove(&actor);
        if actors.is_empty() {
            self.waiting.remove(needs);
        }
        grant
    }

    #[cfg(feature = "wire")]
    pub(super) fn free(&self) -> Needs {
        self.free.iter().map(|(name, &amount)| (name.clone(), amount)).collect()
    }

    pub(super) fn fits(&self, needs: &Needs) -> bool {
        needs.iter().all(|(name, &amount)| self.free.get(name).copied().unwrap_or(0) >= amount)
    }

    fn take(&mut self, needs: &Needs) {
        for (name, amount) in needs {
            self.free.entry(name.clone()).and_modify(|free| *free -= amount);
        }
    }

    fn put(&mut self, name: &str, amount: u64) {
        let free = self.free.entry(name.to_owned()).or_default();
        *free = free.saturating_add(amount);
    }
}
