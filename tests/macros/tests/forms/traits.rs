//! A reference that implements a trait of the user's, which is under `async-trait`.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use callboard::{System, spawn};

use crate::settle;

#[async_trait::async_trait]
trait Repository: Send + Sync {
    async fn put(&self, key: &str, value: u32) -> io::Result<()>;
    async fn get(&self, key: &str) -> Option<u32>;
    async fn wait(&self);
}

#[derive(Default)]
struct Memory(HashMap<String, u32>);

#[callboard::actor(implements = Repository)]
impl Memory {
    fn put(&mut self, key: &str, value: u32) -> io::Result<()> {
        if key.is_empty() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.0.insert(key.to_owned(), value);
        Ok(())
    }

    fn get(&self, key: &str) -> Option<u32> {
        self.0.get(key).copied()
    }

    async fn wait(&self) {
        std::future::pending::<()>().await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_works_as_a_trait_object_and_a_dropped_future_cancels_its_call() {
    let repository: Arc<dyn Repository> = Arc::new(spawn(Memory::default()));
    repository.put("a", 1).await.unwrap();
    assert_eq!(repository.put("", 1).await.unwrap_err().kind(), io::ErrorKind::InvalidInput);
    assert_eq!(repository.get("a").await, Some(1));

    assert!(tokio::time::timeout(Duration::from_secs(1), repository.wait()).await.is_err());
    settle().await;
    assert_eq!(System::current().list_tasks().len(), 0);
}

#[tokio::test]
async fn a_failed_call_is_the_methods_error_or_else_a_panic() {
    let memory = spawn(Memory::default());
    memory.kill();
    let repository: Arc<dyn Repository> = Arc::new(memory);
    assert!(repository.put("a", 1).await.unwrap_err().to_string().contains("was killed"));
    let panic = tokio::spawn(async move { repository.get("a").await }).await.unwrap_err();
    assert!(panic.to_string().contains("was killed"));
}
