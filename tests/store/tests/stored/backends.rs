//! Each backend keeps the same rules.

use callboard::store::backend::{
    Address, Backend, BoxFuture, Memory, Postgres, Row, Sqlite, Transaction, check,
};
use callboard::store::{Store, StoreError};
use callboard_store_tests::Database;
use callboard_tests::assert_mentions;

use crate::for_real;
use crate::keys::any_text_is_a_key;
use crate::notes::Notes;

#[test]
fn sqlite_conforms() {
    for_real(async || {
        // Earlier ones can corrupt a file in WAL mode.
        assert!(rusqlite::version_number() > 3_051_002);
        let folder = tempfile::tempdir().unwrap();
        let backend = Sqlite::open(folder.path().join("store")).await.unwrap();
        check(&backend, &backend).await;
        any_text_is_a_key(&Store::new(backend).await.unwrap()).await;
    });
}

#[test]
#[should_panic(expected = "each sees what those before it wrote")]
fn a_backend_that_ignores_versions_does_not() {
    struct Careless(Memory);

    impl Backend for Careless {
        fn get<'a>(&'a self, at: &'a Address) -> BoxFuture<'a, Result<Option<Row>, StoreError>> {
            self.0.get(at)
        }

        fn list<'a>(
            &'a self,
            from: &'a Address,
            limit: u32,
        ) -> BoxFuture<'a, Result<Vec<Address>, StoreError>> {
            self.0.list(from, limit)
        }

        fn list_due<'a>(
            &'a self,
            from: &'a (u64, Address),
            limit: u32,
        ) -> BoxFuture<'a, Result<Vec<(u64, Address)>, StoreError>> {
            self.0.list_due(from, limit)
        }

        fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>, StoreError>> {
            self.0.commit(
                batch.into_iter().map(|it| Transaction { expects: Vec::new(), ..it }).collect(),
            )
        }
    }

    let backend = Careless(Memory::new());
    futures::executor::block_on(check(&backend, &backend));
}

#[test]
#[ignore = "needs Postgres"]
fn postgres_conforms_over_tls_and_calls_sit_out_its_restart() {
    for_real(async || {
        let mut database = Database::start().await;
        let (url, roots) = (database.url(), database.certificate());
        let (plain, secure) =
            tokio::join!(Postgres::connect(&url), Postgres::connect_trusting(&url, &roots));
        let (plain, secure) = (plain.unwrap(), secure.unwrap());
        check(&plain, &secure).await;
        assert_mentions(
            &Store::postgres(&format!("{url}?sslmode=verify-full")).await.unwrap_err(),
            "certificate",
        );

        let store = Store::new(secure).await.unwrap();
        any_text_is_a_key(&store).await;
        database.crash().await;
        assert_mentions(&Store::postgres(&url).await.unwrap_err(), "refused");
        let call = store.actors::<Notes>().unwrap().get("new").add("line");
        database.restart().await;
        assert_eq!(call.await.unwrap(), Ok(1));
    });
}
