//! An account that remembers every transfer.

use callboard::context;
use serde::{Deserialize, Serialize};

pub const OPENING: u64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub balance: u64,
    /// Each transfer's id, and its other party.
    pub sent: Vec<(u64, String)>,
    pub received: Vec<(u64, String)>,
}

impl Default for Account {
    fn default() -> Self {
        Self { balance: OPENING, sent: Vec::new(), received: Vec::new() }
    }
}

#[callboard::actor(stored)]
impl Account {
    pub fn pay(&mut self, id: u64, to: &str, amount: u64) -> Result<(), String> {
        self.sent.push((id, to.to_owned()));
        context::outbox::<Self>(to).receive(id, &context::key().unwrap(), amount);
        self.balance = self.balance.checked_sub(amount).ok_or("too little")?;
        Ok(())
    }

    pub fn receive(&mut self, id: u64, from: &str, amount: u64) {
        self.received.push((id, from.to_owned()));
        self.balance += amount;
    }

    #[must_use]
    pub fn statement(&self) -> Self {
        self.clone()
    }
}
