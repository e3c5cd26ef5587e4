//! What becomes of a letter: it is delivered, or it is *dead* until the user retries or discards it.

use super::Result;
use super::backend::{Address, Backend, Row, Transaction};
use super::format::{self, Buried, DEAD, Letter, MAIL, NUMBER_LENGTH, TIMER};

/// A letter on its way. Whatever is done about it expects its row, and so is done once.
pub(super) struct Delivery {
    pub(super) address: Address,
    pub(super) row: Row,
    pub(super) period: Option<u64>,
}

impl Delivery {
    fn replace(&self, row: Option<Row>) -> Transaction {
        let expects = vec![(self.address.clone(), Some(self.row.version))];
        Transaction { expects, writes: vec![(self.address.clone(), row)] }
    }

    pub(super) fn is_named(&self) -> bool {
        let sender =
            format::sender_of(&self.address.item).map(|(kind, key)| format::sender(kind, key));
        sender.is_some_and(|sender| self.address.item.starts_with(&(sender + "=")))
    }

    /// Deletes it, or moves it on to its first tick after `now`.
    pub(super) fn done(&self, now: u64) -> Transaction {
        self.replace(self.period.zip(self.row.due).map(|(period, due)| Row {
            version: self.row.version + 1,
            due: Some(due + (now.saturating_sub(due) / period + 1) * period),
            value: self.row.value.clone(),
        }))
    }

    pub(super) fn bury(&self, cause: &str) -> Transaction {
        let Self { address, row, .. } = self;
        let cause = cause[..cause.floor_char_boundary(4096)].to_owned();
        let buried =
            Buried { is_timer: address.space == TIMER, value: row.value.clone().into(), cause };
        // A name may be used again, and die again.
        let item = format!("{}{}", address.item, format::number(row.version, 0));
        let grave = Row { version: row.version, due: None, value: format::seal(&buried) };
        let mut transaction = self.replace(None);
        transaction.writes.push((Address { space: DEAD, item, ..address.clone() }, Some(grave)));
        transaction
    }
}

/// An outbox call whose target returned an `Err`, panicked three times, or could not read it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The target's key.
    pub key: String,
    /// The sender's type.
    pub sender_type: String,
    /// The sender's key.
    pub sender_key: String,
    /// The method, which is empty if the letter is damaged.
    pub method: String,
    /// What went wrong.
    pub cause: String,
    pub(super) address: Address,
}

impl DeadLetter {
    pub(super) fn new(address: Address, row: &Row) -> Self {
        let (method, cause) = match format::unseal::<Buried>("the dead letter", row) {
            Ok(Buried { value, cause, .. }) => {
                let letter = format::unseal::<Letter>(
                    "",
                    &Row { value: value.into(), version: 0, due: None },
                );
                (letter.unwrap_or_default().method, cause)
            }
            Err(damage) => (String::new(), damage.to_string()),
        };
        let (kind, key) = format::sender_of(&address.item).unwrap_or_default();
        Self {
            key: address.key.clone(),
            sender_type: kind.to_owned(),
            sender_key: key.to_owned(),
            method,
            cause,
            address,
        }
    }

    /// Takes it off the list, and puts it back in the post if it is to be retried. Returns its address
    /// then, unless nothing was done.
    pub(super) async fn settle(
        &self,
        backend: &dyn Backend,
        is_retried: bool,
    ) -> Result<Option<Address>> {
        let Some(row) = backend.get(&self.address).await? else { return Ok(None) };
        let mut transaction =
            Delivery { address: self.address.clone(), row: row.clone(), period: None }
                .replace(None);
        let mut address = self.address.clone();
        if is_retried {
            let Buried { is_timer, value, .. } = format::unseal("the dead letter", &row)?;
            address.space = if is_timer { TIMER } else { MAIL };
            address.item.truncate(address.item.len().saturating_sub(NUMBER_LENGTH));
            // A newer timer of the same name stands.
            transaction.expects.push((address.clone(), None));
            let row =
                Row { version: row.version + 1, due: Some(backend.now()), value: value.into() };
            transaction.writes.push((address.clone(), Some(row)));
        }
        Ok((backend.commit(vec![transaction]).await? == [true]).then_some(address))
    }
}
