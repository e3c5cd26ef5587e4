//! Generic actors and methods, none of which spells out `Send` or `'static`.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use callboard::Emitter;
use futures::TryStreamExt;
use tokio::task::yield_now;

use crate::{soon, value};

struct Store<K: Eq + Hash, V>(HashMap<K, V>);

// The parameters are in another order than the struct's.
#[callboard::actor]
impl<V, K> Store<K, V>
where
    K: Eq + Hash,
    Self: Sized,
{
    #[on_start]
    async fn reserve_room(&mut self) {
        yield_now().await;
        self.0.reserve(8);
    }

    fn put(&mut self, key: K, value: V) -> Option<V> {
        self.0.insert(key, value)
    }

    #[call(retry)]
    async fn get(&self, key: K) -> Option<V>
    where
        V: Clone,
    {
        yield_now().await;
        self.0.get(&key).cloned()
    }

    async fn merge(&mut self, other: Arc<Self>)
    where
        K: Clone,
        V: Clone,
    {
        yield_now().await;
        self.0.extend(other.0.clone());
    }

    #[call(stream, interruptible)]
    async fn drain(&mut self, out: Emitter<(K, V)>) {
        for entry in std::mem::take(&mut self.0) {
            out.send(entry).await;
        }
    }
}

#[tokio::test]
async fn a_generic_actor_takes_and_returns_its_parameters() {
    let store: StoreRef<&str, u8> = callboard::spawn(Store(HashMap::new()));
    store.put("a", 1);
    assert_eq!(value(store.get("a")).await, Some(1));
    store.merge(Arc::new(Store(HashMap::from([("a", 2)]))));
    assert_eq!(soon(store.drain().try_collect::<Vec<_>>()).await.unwrap(), [("a", 2)]);
}

struct Ring<T, const N: usize>([T; N]);

#[callboard::actor]
impl<T: Copy, const N: usize> Ring<T, N> {
    fn rotate<const BY: usize>(&mut self) -> [T; N] {
        self.0.rotate_left(BY);
        self.0
    }
}

#[tokio::test]
async fn actors_and_methods_take_const_parameters() {
    let ring: RingRef<u8, 3> = callboard::spawn(Ring([1, 2, 3]));
    assert_eq!(value(ring.rotate::<2>()).await, [3, 1, 2]);
}

#[tokio::test]
async fn a_reference_is_named_and_cloned_without_bounds() {
    struct Holder<T, const N: usize>(RingRef<T, N>);

    fn copy<T, const N: usize>(holder: &Holder<T, N>) -> RingRef<T, N> {
        holder.0.clone()
    }

    let holder = Holder(callboard::spawn(Ring([1])));
    assert_eq!(copy(&holder), holder.0);
}

struct Text(String);

#[callboard::actor]
impl Text {
    fn parse<T: FromStr>(&self) -> Result<T, T::Err> {
        self.0.parse()
    }

    async fn extend(&mut self, parts: impl IntoIterator<Item = impl Display>) {
        let parts: Vec<_> = parts.into_iter().map(|part| part.to_string()).collect();
        yield_now().await;
        self.0.push_str(&parts.concat());
    }

    #[call(blocking, retry)]
    fn map<R>(&self, function: impl FnOnce(&str) -> R) -> R {
        function(&self.0)
    }
}

#[tokio::test]
async fn methods_take_type_parameters_and_impl_trait() {
    let text = callboard::spawn(Text(String::new()));
    text.extend([4, 2]);
    assert_eq!(value(text.parse::<u8>()).await, Ok(42));
    assert_eq!(value(text.map(str::len)).await, 2);
}

/// Its parameter has the name that the reference would give to its own.
struct Locked<A>(Mutex<A>);

#[callboard::actor]
impl<A> Locked<A> {
    async fn swap(&self, new: A) -> A {
        yield_now().await;
        std::mem::replace(&mut self.0.lock().unwrap(), new)
    }
}

#[tokio::test]
async fn a_parameter_need_not_be_sync_if_the_state_is() {
    let locked = callboard::spawn(Locked(Mutex::new(Cell::new(1))));
    assert_eq!(value(locked.swap(Cell::new(2))).await.get(), 1);
}

struct Source<F>(F);

#[callboard::actor]
impl<F: FnMut() -> R, R> Source<F> {
    fn produce(&mut self) -> R {
        self.0()
    }
}

#[tokio::test]
async fn a_parameter_can_appear_only_in_a_bound() {
    let source: SourceRef<fn() -> u8> = callboard::spawn(Source((|| 7) as fn() -> u8));
    assert_eq!(value(source.produce()).await, 7);
}

struct Shown<T: ?Sized>(Box<T>);

#[callboard::actor]
impl<T: Display + ?Sized> Shown<T> {
    fn show(&self) -> String {
        self.0.to_string()
    }
}

#[tokio::test]
async fn a_parameter_can_be_unsized() {
    let shown: ShownRef<str> = callboard::spawn(Shown(Box::<str>::from("text")));
    assert_eq!(value(shown.show()).await, "text");
}

struct Only<T>(T);

#[callboard::actor]
impl Only<u8> {
    fn double(&self) -> u8 {
        self.0 * 2
    }
}

#[tokio::test]
async fn one_instance_of_a_generic_type_can_be_an_actor() {
    let only: OnlyRef = callboard::spawn(Only(4));
    assert_eq!(value(only.double()).await, 8);
}
