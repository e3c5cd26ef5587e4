//! Types that have one name.

use callboard::ActorOptions;
use callboard::cluster::ClusterErrorKind::WrongType;

use crate::{assert_refused, assert_says, cluster};

macro_rules! store {
    ($module:ident $(, $name:literal)?) => {
        mod $module {
            pub(super) struct Store(pub(super) u64);

            #[callboard::actor(remote $(, name = $name)?)]
            impl Store {
                pub(super) fn clear(&mut self) -> u64 {
                    std::mem::take(&mut self.0)
                }
            }
        }
    };
}

store!(billing);
store!(cache);
store!(named, "named.Store");

struct Keeper;

#[callboard::actor(remote)]
#[allow(clippy::unused_self, clippy::needless_pass_by_value)]
impl Keeper {
    fn keep(&self, _store: cache::StoreRef) {}
}

mod other {
    pub(super) struct Keeper;

    #[callboard::actor(remote, name = "Keeper")]
    #[allow(clippy::unused_self, clippy::needless_pass_by_value)]
    impl Keeper {
        pub(super) fn keep(&self, _store: super::billing::StoreRef) {}
    }
}

tests! {
    async fn two_types_with_one_name_are_refused_wherever_they_meet() {
        let cluster = cluster(&[]).await;
        let options = cluster.options().builds(async |()| Ok::<_, String>(billing::Store(7)));
        let host = options.builds(async |()| Ok::<_, String>(Keeper)).join().await.unwrap();
        let named = ActorOptions::new().name("store");
        let store = host.spawn::<billing::Store>(&named, ()).await.unwrap();

        let node = &cluster.node;
        for found in [
            node.get_actor::<cache::Store>("store").await,
            node.get_or_spawn::<cache::Store>(&named, ()).await,
            node.spawn::<cache::Store>(&ActorOptions::new(), ()).await,
            node.spawn_on::<cache::Store>(host.name(), &ActorOptions::new(), ()).await,
        ] {
            let error = found.unwrap_err();
            assert_eq!(error.kind(), WrongType);
            assert_says(error, "billing::Store and cluster::names::cache::Store are both known as Store");
        }
        let keeper = node.spawn::<other::Keeper>(&ActorOptions::new(), ()).await.unwrap();
        assert_says(keeper.keep(store.clone()).await.unwrap_err(), "are both known as Store");
        let rival = cluster.options().builds(async |()| Ok::<_, String>(cache::Store(0)));
        assert_refused(rival, WrongType, "`#[actor(remote, name = \"..\")]`").await;
        assert_eq!(store.clear().await.unwrap(), 7);
    }

    async fn a_given_name_keeps_them_apart() {
        let cluster = cluster(&[]).await;
        let options = cluster.options().builds(async |()| Ok::<_, String>(cache::Store(1)));
        let _host = options.builds(async |()| Ok::<_, String>(named::Store(2))).join().await.unwrap();
        let first = cluster.node.spawn::<cache::Store>(&ActorOptions::new(), ()).await.unwrap();
        let second = cluster.node.spawn::<named::Store>(&ActorOptions::new(), ()).await.unwrap();
        assert_eq!((first.clear().await.unwrap(), second.clear().await.unwrap()), (1, 2));
    }
}
