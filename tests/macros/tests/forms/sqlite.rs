//! State that is `Send` but not `Sync`, and futures that are neither.

use rusqlite::{Connection, Result};

use crate::value;

struct Database(Connection);

#[callboard::actor]
impl Database {
    #[on_start]
    fn migrate(&self) -> Result<()> {
        self.0.execute_batch("CREATE TABLE notes (text TEXT NOT NULL)")
    }

    #[call(blocking)]
    fn insert(&mut self, text: String) -> Result<usize> {
        self.0.execute("INSERT INTO notes VALUES (?1)", [text])
    }

    async fn clear(&mut self) -> Result<usize> {
        tokio::task::yield_now().await;
        self.0.execute("DELETE FROM notes", [])
    }

    fn count(&self) -> Result<u32> {
        self.0.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_actor_can_hold_a_sqlite_connection() {
    let database = callboard::spawn(Database(Connection::open_in_memory().unwrap()));
    database.insert("one".to_owned());
    database.insert("two".to_owned());
    assert_eq!(value(database.count()).await, Ok(2));
    assert_eq!(value(database.clear()).await, Ok(2));
    assert_eq!(value(database.count()).await, Ok(0));
}

struct Importer(Connection);

#[callboard::actor(local)]
impl Importer {
    /// A transaction is not `Send`. Dropping it rolls it back.
    #[call(interruptible)]
    async fn import(&mut self, mut texts: tokio::sync::mpsc::Receiver<&'static str>) -> Result<()> {
        let transaction = self.0.transaction()?;
        while let Some(text) = texts.recv().await {
            transaction.execute("INSERT INTO notes VALUES (?1)", [text])?;
        }
        transaction.commit()
    }

    fn count(&self) -> Result<u32> {
        self.0.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))
    }
}

#[tokio::test]
async fn a_local_actor_can_await_inside_a_transaction() {
    let importer = callboard::ActorOptions::new().spawn_on_thread(async || {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch("CREATE TABLE notes (text TEXT NOT NULL)")?;
        Ok::<_, rusqlite::Error>(Importer(connection))
    });
    let importer = importer.unwrap();
    for (is_cancelled, count) in [(true, 0), (false, 2)] {
        let (texts, received) = tokio::sync::mpsc::channel(1);
        let import = importer.import(received);
        for text in ["one", "two"] {
            texts.send(text).await.unwrap();
        }
        if is_cancelled {
            callboard::cancel(&import, true);
            import.ended().await;
        }
        drop(texts);
        assert_eq!(value(importer.count()).await, Ok(count));
    }
}
