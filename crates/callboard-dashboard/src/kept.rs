//! Keeps copies of a history for a while, so that a viewer can turn the pages of one that stands still.
//!
//! A busy program replaces its whole history in less time than it takes to read a page.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::{Instant, sleep_until};

use crate::refusal::Refusal;

/// A copy is given to all who ask for a new one this soon after it.
const SHARED: Duration = Duration::from_millis(900);
/// A copy lasts this long, and once it has been asked for again, [`WANTED`] from then.
const UNWANTED: Duration = Duration::from_secs(5);
const WANTED: Duration = Duration::from_mins(10);
const MOST: usize = 10;

pub(crate) struct Kept<T>(Arc<Mutex<Copies<T>>>);

struct Copies<T> {
    /// Oldest first.
    all: Vec<Entry<T>>,
    last_id: u64,
}

struct Entry<T> {
    id: u64,
    copy: Arc<T>,
    made: Instant,
    expires: Instant,
}

/// A copy, after the id by which it can be asked for again.
pub(crate) type Listing<T> = (Option<String>, Arc<T>);

impl<T: Send + Sync + 'static> Kept<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Copies { all: Vec::new(), last_id: 0 })))
    }

    /// The copy that a request has `asked` for: an id, `new`, or nothing if none is to be kept.
    pub(crate) async fn get(
        &self,
        asked: Option<&str>,
        make: impl Future<Output = Result<Arc<T>, Refusal>>,
    ) -> Result<Listing<T>, Refusal> {
        match asked {
            None => Ok((None, make.await?)),
            Some("new") => match self.fresh() {
                Some(listing) => Ok(listing),
                None => Ok(self.keep(make.await?)),
            },
            Some(id) => self.want(id),
        }
    }

    /// Newest first.
    pub(crate) fn all(&self) -> Vec<Arc<T>> {
        self.lock().all.iter().rev().map(|entry| Arc::clone(&entry.copy)).collect()
    }

    fn fresh(&self) -> Option<Listing<T>> {
        self.lock().all.last().filter(|entry| entry.made.elapsed() < SHARED).map(Entry::listing)
    }

    fn want(&self, id: &str) -> Result<Listing<T>, Refusal> {
        let malformed = |_| Refusal::malformed(format!("listing must be new or an id, not {id:?}"));
        let (id, mut copies) = (id.parse::<u64>().map_err(malformed)?, self.lock());
        let gone = || Refusal::new(StatusCode::GONE, format!("listing {id} is no longer kept"));
        let entry = copies.all.iter_mut().find(|entry| entry.id == id).ok_or_else(gone)?;
        entry.expires = Instant::now() + WANTED;
        Ok(entry.listing())
    }

    fn keep(&self, copy: Arc<T>) -> Listing<T> {
        let (mut copies, made) = (self.lock(), Instant::now());
        let first_due = (0..copies.all.len()).min_by_key(|&at| copies.all[at].expires);
        let _evicted =
            first_due.filter(|_| copies.all.len() == MOST).map(|it| copies.all.remove(it));
        copies.last_id += 1;
        let entry = Entry { id: copies.last_id, copy, made, expires: made + UNWANTED };
        let listing = entry.listing();
        tokio::spawn(Self(Arc::clone(&self.0)).expire(entry.id));
        copies.all.push(entry);
        listing
    }

    async fn expire(self, id: u64) {
        let due = || {
            let mut copies = self.lock();
            copies.all.retain(|entry| entry.id != id || Instant::now() < entry.expires);
            copies.all.iter().find(|entry| entry.id == id).map(|entry| entry.expires)
        };
        while let Some(expires) = due() {
            sleep_until(expires).await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Copies<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Entry<T> {
    fn listing(&self) -> Listing<T> {
        (Some(self.id.to_string()), Arc::clone(&self.copy))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The id and the value that a request gets, if a new copy would be `value`.
    async fn get(kept: &Kept<usize>, asked: &str, value: usize) -> Option<(String, usize)> {
        let (id, copy) = kept.get(Some(asked), async { Ok(Arc::new(value)) }).await.ok()?;
        Some((id?, *copy))
    }

    #[tokio::test(start_paused = true)]
    async fn a_copy_lasts_long_only_if_it_is_asked_for_again() {
        let kept = Kept::new();
        let wanted = get(&kept, "new", 1).await.unwrap();
        assert_eq!(get(&kept, "new", 2).await.unwrap(), wanted);
        assert_eq!(get(&kept, &wanted.0, 3).await.unwrap(), wanted);
        sleep(SHARED).await;
        let unwanted = get(&kept, "new", 4).await.unwrap();
        sleep(2 * UNWANTED).await;
        assert_eq!(get(&kept, &unwanted.0, 5).await, None);
        assert_eq!(get(&kept, &wanted.0, 6).await.unwrap(), wanted);
        sleep(WANTED + SHARED).await;
        assert!(kept.all().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn only_so_many_are_kept() {
        let kept = Kept::new();
        for value in 0..2 * MOST {
            let (id, _) = get(&kept, "new", value).await.unwrap();
            get(&kept, &id, value).await.unwrap();
            sleep(SHARED).await;
        }
        let values: Vec<_> = kept.all().iter().map(|copy| **copy).collect();
        assert_eq!(values, (MOST..2 * MOST).rev().collect::<Vec<_>>());
    }
}
