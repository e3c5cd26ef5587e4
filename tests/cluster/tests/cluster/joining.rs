//! Joining, and what goes wrong with it.

use std::time::Duration;

use callboard::ActorOptions;
use callboard::cluster::ClusterErrorKind::{
    Connect, InvalidArgument, NameTaken, NoJetStream, NotFound, Unsupported,
};
use callboard::cluster::NodeOptions;
use callboard_cluster_tests::{
    Board, Cluster, SHORT_LEASE, Server, Servers, Setup, eventually, free_port,
};

use crate::{assert_refused, assert_says, mortal_cluster, program};

const LIMITED: &str = "no_auth_user: u
    accounts { A { jetstream { max_file: 100000 }, users [{user: u, password: p}] } }";

async fn is_old(server: &Server) -> bool {
    let version = async_nats::connect(server.url()).await.unwrap().server_info().version;
    ["2.9.", "2.10."].iter().any(|old| version.starts_with(old))
}

#[tokio::test]
async fn invalid_options_are_refused_before_any_connection() {
    let url = format!("nats://127.0.0.1:{}", free_port());
    let options = || NodeOptions::new(&url, "test");
    let board = |()| async { Ok::<_, String>(Board::default()) };
    for (options, advice) in [
        (NodeOptions::new("", "test"), "no server was given"),
        (NodeOptions::new("nats://[", "test"), "write a URL such as"),
        (
            NodeOptions::new(url.replace("//", "//me:secret@"), "test"),
            "`NodeOptions::user_and_password`",
        ),
        (NodeOptions::new(&url, ""), "a cluster's name must have 1 to 100 bytes"),
        (options().name("n".repeat(256)), "a node's name must have 1 to 255 bytes, but has 256"),
        (options().lease(Duration::ZERO), "from 1 second to 10 minutes"),
        (options().root_certificates("/no/roots.pem"), "cannot read /no/roots.pem"),
        (options().credentials_file("/no/user.creds"), "cannot read /no/user.creds"),
        (options().replicas(0), "must be 1 to 5"),
        (options().builds(board).builds(board), "two factories for types named Board"),
    ] {
        assert_refused(options, InvalidArgument, advice).await;
    }
}

#[tokio::test]
async fn with_no_server_the_error_says_how_to_start_one() {
    let options = NodeOptions::new(format!("127.0.0.1:{}", free_port()), "test");
    assert_refused(options, Connect, "`nats-server --jetstream`").await;
}

tests! {
    async fn a_live_nodes_name_is_taken_and_a_dead_ones_is_not() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let options = cluster.options().name("a");
        assert_refused(options, NameTaken, "a live node is named \"a\"").await;
        cluster.process("a").kill();
        cluster.add("a").await;
        assert_eq!(cluster.worker_on("a").await.home().await.unwrap(), "a");
    }
}

nats_tests! {
    async fn records_are_replicated_by_default_where_there_are_several_servers() {
        let cluster = Cluster::start(program(), Setup { lease: SHORT_LEASE, servers: Servers::Three }, &[]).await;
        let context = async_nats::jetstream::new(async_nats::connect(cluster.servers[0].url()).await.unwrap());
        let stream = eventually(async || context.get_stream("callboard_74657374").await.ok()).await;
        assert_eq!(stream.cached_info().config.num_replicas, 3);
    }

    async fn replicas_are_refused_on_a_server_that_cannot_keep_them_safely() {
        let server = Server::start(&["--jetstream"]).await;
        let options = NodeOptions::new(server.url(), "test").replicas(3);
        if is_old(&server).await {
            assert_refused(options, Unsupported, "upgrade the servers to 2.11").await;
        } else {
            assert_refused(options, NoJetStream, "at most the number").await;
        }
    }

    async fn an_account_with_a_limit_is_refused_on_a_server_that_would_lose_records_to_it() {
        let server = Server::start_with(LIMITED).await;
        let options = NodeOptions::new(server.url(), "test");
        if is_old(&server).await {
            assert_refused(options, Unsupported, "in an account with a storage limit").await;
        } else {
            options.join().await.unwrap();
        }
    }

    async fn with_no_jetstream_the_error_says_how_to_enable_it() {
        let server = Server::start(&[]).await;
        assert_refused(NodeOptions::new(server.url(), "test"), NoJetStream, "`--jetstream`").await;
    }

    async fn names_are_any_text_and_clusters_do_not_see_each_other() {
        let server = Server::start(&["--jetstream"]).await;
        let names = ["a", "a.b", ">", "*", "a b\r\nPUB x 0", "..", "$JS.API", "ü/\\\0", &"é".repeat(50)];
        let mut kept = Vec::new();
        for name in names {
            let options = NodeOptions::new(server.url(), name).name(name);
            let node = options.builds(|()| async { Ok::<_, String>(Board::default()) }).join().await.unwrap();
            assert_eq!(node.get_actor::<Board>("a").await.unwrap_err().kind(), NotFound);
            let board = node.spawn_on::<Board>(name, &ActorOptions::new().name(name), ()).await.unwrap();
            board.note(name).await;
            assert_eq!(node.get_actor::<Board>(name).await.unwrap().seen(name).await, 1);
            let nodes = node.list_nodes().await.unwrap();
            assert_eq!(nodes.iter().map(|node| &node.name).collect::<Vec<_>>(), [name]);
            kept.push(board);
        }
    }

    async fn nodes_that_begin_a_cluster_at_once_all_join() {
        let server = Server::start(&["--jetstream"]).await;
        for cluster in 0..10 {
            let options = NodeOptions::new(server.url(), cluster.to_string());
            let joins = (0..4).map(|_| options.clone().join());
            for node in futures::future::try_join_all(joins).await.unwrap() {
                node.leave(std::time::Duration::ZERO).await;
            }
        }
    }

    async fn a_spawn_that_the_store_has_no_room_for_says_so() {
        let server = Server::start_current_with(LIMITED).await;
        let node = NodeOptions::new(server.url(), "test").join().await.unwrap();
        let error = node.spawn::<Board>(&ActorOptions::new(), "x".repeat(200_000)).await.unwrap_err();
        assert_says(error, "the cluster's store is full");
        assert!(node.spawn::<Board>(&ActorOptions::new(), ()).await.is_ok());
    }
}
