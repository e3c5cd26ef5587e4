//! The bank's processes.
//!
//! ```text
//! bank teller FILE | bank teller POSTGRES NATS   Makes a transfer for each line `ID FROM TO AMOUNT`.
//! bank kills COUNT SEED                          A round on the embedded store.
//! bank faults COUNT SEED                         A round on three nodes.
//! bank keys COUNT LIVE                           Measures opening and memory with many keys.
//! ```

#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
#[tokio::main]
async fn main() -> Result<(), callboard::store::StoreError> {
    use callboard::cluster::NodeOptions;
    use callboard::store::Store;
    use callboard_store_tests::round;

    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let program = std::env::current_exe().unwrap();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["teller", file] => teller(&Store::open(file).await?).await,
        ["teller", database, nats] => {
            let store = Store::postgres(database).await?;
            store.join(NodeOptions::new(nats, "bank").lease(round::LEASE)).await?;
            teller(&store).await;
        }
        ["kills", count, seed] => {
            println!(
                "{:?}",
                round::on_one_machine(&program, count.parse().unwrap(), seed.parse().unwrap())
                    .await
            );
        }
        ["faults", count, seed] => {
            println!(
                "{:?}",
                round::on_three_nodes(&program, count.parse().unwrap(), seed.parse().unwrap())
                    .await
            );
        }
        ["keys", count, live] => many_keys(count.parse().unwrap(), live.parse().unwrap()).await?,
        _ => panic!("see the top of {} for the arguments", file!()),
    }
    Ok(())
}

#[cfg(unix)]
async fn teller(store: &callboard::store::Store) {
    let accounts = store.actors::<callboard_store_tests::Account>().unwrap();
    println!("open");
    let mut calls = tokio::task::JoinSet::new();
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let [id, from, to, amount] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let account = accounts.get(from).with(callboard::TaskOptions::new().idempotency_key(id));
        let (call, id) =
            (account.pay(id.parse().unwrap(), to, amount.parse().unwrap()), id.to_owned());
        calls.spawn(async move {
            match call.await {
                Ok(Ok(())) => println!("{id} paid"),
                Ok(Err(_)) => println!("{id} refused"),
                Err(error) => println!("{id} failed: {error}"),
            }
        });
        while calls.try_join_next().is_some() {}
    }
    calls.join_all().await;
}

#[cfg(unix)]
async fn many_keys(count: u32, live: u32) -> Result<(), callboard::store::StoreError> {
    use callboard::store::{Store, StoredOptions};
    use callboard_store_tests::Account;
    use futures::{StreamExt, stream};

    let memory = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        status.lines().find(|line| line.starts_with("VmRSS")).unwrap_or_default().to_owned()
    };
    let folder = tempfile::tempdir().unwrap();
    for keys in [count, live] {
        let start = std::time::Instant::now();
        let store = Store::open(folder.path().join("bank.db")).await?;
        let options = callboard::ActorOptions::new().max_live_keys(live as usize);
        let accounts = store.actors_with::<Account>(StoredOptions::new().actor(options))?;
        println!("opened in {:?}, {}", start.elapsed(), memory());
        let calls =
            stream::iter(0..keys).map(|key| accounts.get(&key.to_string()).receive(0, "", 1));
        calls.buffer_unordered(1000).for_each(async |call| call.unwrap()).await;
        println!(
            "{keys} keys called in {:?}, {} live, {}",
            start.elapsed(),
            accounts.live_keys().len(),
            memory()
        );
        store.close().await;
    }
    Ok(())
}
