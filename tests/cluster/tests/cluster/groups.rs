//! Groups whose ranks are on different nodes.

use std::fmt::Debug;
use std::time::Duration;

use callboard::cluster::ClusterErrorKind;
use callboard::collectives::CollectiveErrorKind::{
    self, BadMessage, Disconnected, InvalidArgument, Left, Mismatch, Panicked, TimedOut,
};
use callboard::{ActorOptions, TaskError, cancel};
use callboard_cluster_tests::{Cluster, Player, PlayerRef, Told, eventually};
use futures::future::join_all;

use crate::{assert_says, cluster, mortal_cluster};

const NODES: [&str; 3] = ["a", "b", "c"];

/// So many players, dealt out to the nodes in turn.
async fn players(cluster: &Cluster, count: usize) -> Vec<PlayerRef> {
    let (nodes, options) = (cluster.processes.keys().cycle().take(count), ActorOptions::new());
    let spawns = nodes.map(|node| cluster.node.spawn_on::<Player>(node, &options, &cluster.board));
    join_all(spawns).await.into_iter().map(Result::unwrap).collect()
}

async fn enter(players: &[PlayerRef]) {
    let entries = players.iter().enumerate().map(|(rank, it)| it.enter(rank, players.len()));
    for entry in join_all(entries).await {
        entry.unwrap().unwrap();
    }
}

/// A group with one rank on each node, and its hub on `a`.
async fn group<const N: usize>(cluster: &Cluster) -> [PlayerRef; N] {
    let players = players(cluster, N).await;
    let first = players[0].enter(0, N);
    until_recorded(cluster, true).await;
    let rest = players.iter().enumerate().skip(1).map(|(rank, it)| it.enter(rank, N));
    for entry in join_all(rest.chain([first])).await {
        entry.unwrap().unwrap();
    }
    players.try_into().unwrap()
}

/// Waits until the store has a record of the group `g`, or has none.
async fn until_recorded(cluster: &Cluster, recorded: bool) {
    if let Some(network) = &cluster.network {
        return eventually(async || (network.__has_record("group.67") == recorded).then_some(()))
            .await;
    }
    let context = async_nats::jetstream::new(async_nats::connect(cluster.urls()).await.unwrap());
    let stream = context.get_stream("callboard_74657374").await.unwrap();
    eventually(async || {
        let found = stream.get_last_raw_message_by_subject("callboard.74657374.store.group.67");
        (found.await.is_ok() == recorded).then_some(())
    })
    .await;
}

#[track_caller]
fn ok<T>(outcome: Result<Result<T, Told>, TaskError>) -> T {
    outcome.unwrap().unwrap()
}

/// Returns the error's words.
#[track_caller]
fn blames<T: Debug>(
    outcome: Result<Result<T, Told>, TaskError>,
    kind: CollectiveErrorKind,
    ranks: &[usize],
) -> String {
    let told = outcome.unwrap().unwrap_err();
    assert_eq!((told.kind, &told.ranks[..]), (format!("{kind:?}"), ranks), "{}", told.text);
    told.text
}

tests! {
    async fn a_gather_and_a_broadcast_keep_their_data_apart_though_one_rank_is_slow() {
        let cluster = cluster(&NODES).await;
        let [a, b, slow] = group(&cluster).await;
        let (gathered, heard) = (a.gather(0, 10), a.broadcast(1, None));
        assert_eq!(ok(b.gather(0, 11).await), None);
        assert_eq!(ok(b.broadcast(1, Some(99)).await), 99);

        assert_eq!(ok(slow.gather(0, 12).await), None);
        assert_eq!(ok(slow.broadcast(1, None).await), 99);
        assert_eq!((ok(gathered.await), ok(heard.await)), (Some(vec![10, 11, 12]), 99));
    }

    async fn a_message_during_an_all_gather_is_not_mistaken_for_it() {
        let cluster = cluster(&NODES[..2]).await;
        let [a, b] = group(&cluster).await;
        let both = b.all_gather_and_recv(2);
        cluster.board.until("gathering").await;
        ok(a.send(1, 7).await);
        assert_eq!(ok(a.all_gather(1).await), [1, 2]);
        assert_eq!(ok(both.await), (vec![1, 2], 7));
    }

    async fn every_rank_reads_exactly_its_messages_in_each_senders_order() {
        let cluster = cluster(&NODES).await;
        let all = players(&cluster, 64).await;
        for size in [1, 2, 3, 64] {
            let players = &all[..size];
            enter(players).await;
            // In the last round, the odd ranks only finish.
            for (values, step) in [([1, 2], 1), ([3, 4], 1), ([5, 6], 2)] {
                let ranks = players.iter().enumerate();
                let calls = ranks.map(|(rank, it)| it.exchange(values.to_vec(), rank % step == 0));
                let sent: Vec<_> = (0..size).flat_map(|from| values.map(|it| (from, it))).collect();
                for (rank, mut got) in join_all(calls).await.into_iter().map(ok).enumerate() {
                    got.sort_by_key(|(from, _)| *from);
                    assert_eq!(got, if rank % step == 0 { &sent[..] } else { &[] });
                }
            }
            join_all(players.iter().map(PlayerRef::quit)).await;
            until_recorded(&cluster, false).await;
        }
    }

    async fn the_other_operations_give_each_rank_its_share() {
        let cluster = cluster(&NODES).await;
        let [a, b, c] = group(&cluster).await;
        let (a, b, c) = (a.the_rest(), b.the_rest(), c.the_rest());
        assert_eq!(ok(a.await), [&[10][..], &[], &[123], &[0, 10, 20], &[0, 2]]);
        assert_eq!(ok(b.await), [&[11][..], &[], &[123], &[1, 11, 21], &[1]]);
        assert_eq!(ok(c.await), [&[12][..], &[123], &[123], &[2, 12, 22], &[0, 2]]);
    }

    async fn an_all_reduce_that_its_folder_cannot_finish_fails_every_rank_with_the_cause() {
        let cluster = cluster(&NODES[..2]).await;
        let players = players(&cluster, 4).await;
        enter(&players).await;
        for sum in join_all(players.iter().zip(1..).map(|(it, value)| it.all_reduce(value, 1))).await {
            assert_eq!(ok(sum), 10);
        }
        for sum in join_all(players.iter().zip([1, 1, 0, 1]).map(|(it, value)| it.all_reduce(value, 1))).await {
            assert_says(blames(sum, BadMessage, &[2]), "zero is not allowed");
        }
    }

    async fn a_disagreement_shows_both_sides_and_fails_the_next_barrier_too() {
        let cluster = cluster(&NODES[..2]).await;
        let players = players(&cluster, 2).await;
        let (a, b) = (&players[0], &players[1]);
        for theirs in ["barrier", "gather::<u32>(root 1)", "String>(root 0)"] {
            // Each comes back to the name while the other may still be in the old group.
            enter(&players).await;
            ok(b.gather(0, 1).await);
            assert_eq!(ok(a.gather(0, 0).await), Some(vec![0, 1]));

            ok(b.gather(0, 1).await);
            let text = match theirs {
                "barrier" => blames(a.barrier().await, Mismatch, &[0, 1]),
                "String>(root 0)" => blames(a.gather_text(0).await, Mismatch, &[0, 1]),
                _ => blames(a.gather(1, 0).await, Mismatch, &[0, 1]),
            };
            assert_says(&text, "operation 1: rank 1 called gather::<u32>(root 0), but rank 0 called");
            assert_says(&text, theirs);
            for player in &players {
                assert_eq!(blames(player.barrier().await, Mismatch, &[0, 1]), text);
            }
        }
    }

    async fn a_rank_that_returns_panics_or_is_cancelled_is_named() {
        let cluster = cluster(&NODES).await;
        let players = players(&cluster, 3).await;
        for (end, kind) in [("return", Left), ("cancel", Left), ("panic", Panicked)] {
            enter(&players).await;
            let waiting = [players[0].barrier(), players[2].barrier()];
            match end {
                "return" => players[1].quit().await.unwrap(),
                "panic" => drop(players[1].crash()),
                _ => {
                    let stuck = players[1].stick();
                    cluster.board.until("stuck").await;
                    cancel(&stuck, true);
                }
            }
            for barrier in waiting {
                assert_says(blames(barrier.await, kind, &[1]), "before operation 0, barrier");
            }
        }
    }

    async fn a_rank_that_contributed_and_left_fails_nobody_even_if_its_node_has_the_hub() {
        let mut cluster = cluster(&NODES).await;
        let [a, b, c] = group(&cluster).await;
        for (giver, value) in [(&a, 1), (&b, 2)] {
            ok(giver.gather(2, value).await);
            giver.quit().await.unwrap();
        }
        cluster.command("b", "leave 60000").await;
        cluster.process("a").tell("leave 60000");
        eventually(async || {
            let nodes = cluster.node.list_nodes().await.unwrap();
            nodes.iter().find(|node| node.name == "a" && node.leaving).map(drop)
        })
        .await;
        assert_eq!(ok(c.gather(2, 3).await), Some(vec![1, 2, 3]));
        c.quit().await.unwrap();
        cluster.process("a").done().await;
        until_recorded(&cluster, false).await;
    }

    async fn a_timeout_names_the_rank_that_had_not_arrived() {
        let cluster = cluster(&NODES[..2]).await;
        let [_late, b] = group(&cluster).await;
        blames(b.barrier_within(Duration::from_millis(10)).await, TimedOut, &[0]);
    }

    async fn a_rank_whose_node_dies_freezes_or_leaves_is_named_and_the_rest_can_shrink() {
        for end in ["die", "freeze", "leave"] {
            let mut cluster = mortal_cluster(&NODES).await;
            let [a, _lost, c] = group(&cluster).await;
            let waiting = [a.barrier(), c.barrier()];
            match end {
                "die" => cluster.process("b").kill(),
                "freeze" => cluster.process("b").set_frozen(true),
                _ => cluster.command("b", "leave 0").await,
            }
            for barrier in waiting {
                let text = blames(barrier.await, Left, &[1]);
                assert!(end == "leave" || text.contains("went down with its node"), "{text}");
            }
            for shrunk in [a.shrink(), c.shrink()] {
                assert_eq!(ok(shrunk.await), [0, 2]);
            }
            for gathered in [a.all_gather(5), c.all_gather(6)] {
                assert_eq!(ok(gathered.await), [5, 6]);
            }
        }
    }

    async fn the_death_of_the_hubs_node_fails_every_rank_and_frees_the_name() {
        let mut cluster = mortal_cluster(&NODES).await;
        let [_hub, b, c] = group(&cluster).await;
        let waiting = b.barrier();
        cluster.process("a").kill();
        assert_eq!(
            blames(waiting.await, Disconnected, &[0]),
            "the group has lost its hub, on the node of rank 0: node \"a\" died"
        );
        blames(c.barrier().await, Disconnected, &[0]);
        blames(c.shrink().await, Disconnected, &[0]);
        until_recorded(&cluster, false).await;
        enter(&[b, c]).await;
    }

    async fn a_name_whose_hub_has_just_died_can_be_used() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let [_hub] = group(&cluster).await;
        cluster.process("a").kill();
        let mut comm = cluster.node.communicator("g", 0, 1).await.unwrap();
        assert_eq!(comm.all_gather(1).await.unwrap(), [1]);
    }

    async fn a_group_goes_on_through_a_restart_of_the_server() {
        let mut cluster = cluster(&NODES[..2]).await;
        let [a, b] = group(&cluster).await;
        let rounds: Vec<_> = (0..200).map(|n| [a.all_gather(n), b.all_gather(n + 1)]).collect();
        cluster.set_server_down(true).await;
        cluster.set_server_down(false).await;
        for (n, round) in (0..).zip(rounds) {
            for gathered in round {
                assert_eq!(ok(gathered.await), [n, n + 1]);
            }
        }
    }

    async fn a_clash_fails_the_ranks_that_wait_but_not_a_group_that_is_complete() {
        let cluster = cluster(&NODES).await;
        let players = players(&cluster, 3).await;
        let size = "InvalidArgument: ranks disagree on the size of group \"g\": \
                    rank 0 on node \"a\" gave 2, but rank 2 on node \"c\" gave 3";
        let rank = "NameTaken: rank 0 of group \"g\" is held on node \"a\", \
                    and was claimed again on node \"c\"";
        let clashes = [(2, 3, size), (0, 2, rank)];
        for (rank, size, words) in clashes {
            let first = players[0].enter(0, 2);
            until_recorded(&cluster, true).await;
            for entry in [players[2].enter(rank, size), first] {
                assert_eq!(entry.await.unwrap().unwrap_err(), words);
            }
            until_recorded(&cluster, false).await;
        }
        enter(&players[..2]).await;
        for (rank, size, words) in clashes {
            assert_eq!(players[2].enter(rank, size).await.unwrap().unwrap_err(), words);
        }
        for barrier in [players[0].barrier(), players[1].barrier()] {
            ok(barrier.await);
        }
    }

    async fn a_rank_that_stops_waiting_leaves_no_record() {
        let cluster = cluster(&[]).await;
        tokio::select! {
            joined = cluster.node.communicator("g", 0, 2) => panic!("it is alone: {joined:?}"),
            () = until_recorded(&cluster, true) => {}
        }
        until_recorded(&cluster, false).await;
        cluster.node.communicator("g", 0, 1).await.unwrap();
    }

    async fn bad_arguments_are_refused_at_once() {
        let cluster = cluster(&[]).await;
        for (name, rank, size, words) in [
            ("", 0, 1, "1 to 255 bytes"),
            ("g", 0, 0, "1 to 1024 ranks, not 0"),
            ("g", 0, usize::MAX, "1 to 1024 ranks"),
            ("g", 2, 2, "rank 2 is out of range for a group of 2"),
        ] {
            let error = cluster.node.communicator(name, rank, size).await.unwrap_err();
            assert_eq!(error.kind(), ClusterErrorKind::InvalidArgument);
            assert_says(error, words);
        }
        let mut comm = cluster.node.communicator("any.text *>", 0, 1).await.unwrap();
        let error = comm.send(0, cluster.board.clone()).unwrap_err();
        assert_says(error, "a reference to an actor can be serialised only");
    }

    async fn a_value_that_is_unreadable_or_too_large_fails_with_the_cause() {
        let cluster = cluster(&NODES[..2]).await;
        let [a, b] = group(&cluster).await;
        ok(b.gather_fussy(0).await);
        assert_says(blames(a.gather_fussy(1).await, BadMessage, &[1]), "zero is not allowed");
        for heard in [a.broadcast_bytes(3 << 20), b.broadcast_bytes(0)] {
            assert_eq!(ok(heard.await), 3 << 20);
        }
        for heard in [a.broadcast_bytes(64 << 20), b.broadcast_bytes(0)] {
            assert_says(blames(heard.await, InvalidArgument, &[0]), "the limit is 64 MiB");
        }
    }

    async fn a_rank_whose_tag_is_too_large_to_send_is_cut_off() {
        let cluster = cluster(&NODES[..2]).await;
        let [a, b] = group(&cluster).await;
        let text = blames(b.barrier_with_long_tag(66 << 20).await, Disconnected, &[]);
        assert_says(text, "a tag or a reason of over 65 MiB");
        blames(a.barrier().await, Left, &[1]);
    }
}

memory_tests! {
    async fn an_all_reduce_sends_three_values_for_each_rank() {
        const SIZE: usize = 20_000;
        let cluster = cluster(&["a", "b", "c", "d", "e", "f"]).await;
        let (players, network) = (players(&cluster, 12).await, cluster.network.as_ref().unwrap());
        enter(&players).await;
        let before = network.traffic().bytes;
        for sum in join_all(players.iter().map(|it| it.all_reduce(2, SIZE))).await {
            assert_eq!(ok(sum), 24);
        }
        let values = (network.traffic().bytes - before) / SIZE as u64;
        assert!((20..=36).contains(&values), "{values}");
    }

    async fn a_rank_whose_own_node_loses_its_lease_is_told_so() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let other = players(&cluster, 1).await.remove(0);
        let entry = other.enter(0, 2);
        until_recorded(&cluster, true).await;
        let mut comm = cluster.node.communicator("g", 1, 2).await.unwrap();
        entry.await.unwrap().unwrap();
        cluster.set_server_down(true).await;
        let error = comm.barrier().await.unwrap_err();
        assert_eq!((error.kind(), error.ranks()), (Disconnected, &[][..]));
        assert_says(error, "node \"main\" is cut off");
    }
}
