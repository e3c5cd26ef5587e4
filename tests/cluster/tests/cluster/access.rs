//! Credentials and TLS.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use callboard::ActorOptions;
use callboard::cluster::ClusterErrorKind::{Connect, Unauthorized};
use callboard::cluster::NodeOptions;
use callboard_cluster_tests::{Board, Server};
use nkeys::KeyPair;

use crate::assert_refused;

/// Gives a node its secret.
type Give = fn(NodeOptions, String) -> NodeOptions;

async fn assert_joins(options: NodeOptions) {
    assert_eq!(options.join().await.unwrap().list_nodes().await.unwrap().len(), 1);
}

/// Makes a key and a certificate for 127.0.0.1, which is a root unless it has an `issuer`.
fn certify(dir: &Path, name: &str, issuer: Option<&str>) -> [PathBuf; 2] {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -out {name}.pem -keyout {name}.key"
    );
    arguments.extend(issuer.map(|issuer| {
        format!(
            " -CA {issuer}.pem -CAkey {issuer}.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        )
    }));
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(dir).output();
    let output = output.expect("`scripts/test` obtains openssl");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    ["pem", "key"].map(|extension| dir.join(name).with_extension(extension))
}

/// A JWT in which `issuer` grants `subject` these claims.
fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: &str) -> String {
    let [iss, sub] = [issuer, subject].map(KeyPair::public_key);
    let body = format!(r#"{{"iss":"{iss}","sub":"{sub}","nats":{{"version":2,{claims}}}}}"#);
    let parts = [r#"{"typ":"JWT","alg":"ed25519-nkey"}"#, &body];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

nats_tests! {
    async fn a_credentials_file_is_read_with_either_line_end() {
        let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
        let [system, account] = [(); 2].map(|()| KeyPair::new_account());
        let unlimited = r#""subs":-1,"data":-1,"payload":-1"#;
        let storage = r#""conn":-1,"mem_storage":-1,"disk_storage":-1,"streams":-1,"consumer":-1"#;
        let preload = |account: &KeyPair, limits: &str| {
            let claims = format!(r#""type":"account","limits":{{{limits}}}"#);
            format!("'{}': '{}'", account.public_key(), jwt(&operator, account, &claims))
        };
        let server = Server::start_with(&format!(
            "operator: '{}', system_account: '{}', resolver: MEMORY, resolver_preload: {{ {}, {} }}",
            jwt(&operator, &operator, r#""type":"operator""#),
            system.public_key(),
            preload(&system, unlimited),
            preload(&account, &format!("{unlimited},{storage}")),
        ))
        .await;

        let section = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
        let granted = section("NATS USER JWT", jwt(&account, &user, &format!(r#""type":"user",{unlimited}"#)));
        let file = tempfile::NamedTempFile::new().unwrap();
        let options = |key: &KeyPair, line_end, cluster| {
            let text = granted.clone() + &section("USER NKEY SEED", key.seed().unwrap());
            std::fs::write(&file, text.replace('\n', line_end)).unwrap();
            NodeOptions::new(server.url(), cluster).credentials_file(file.path())
        };
        assert_joins(options(&user, "\n", "unix")).await;
        assert_joins(options(&user, "\r\n", "windows")).await;
        assert_refused(options(&KeyPair::new_user(), "\n", "stranger"), Unauthorized, "the credentials that it expects").await;
    }

    async fn the_subjects_that_the_manual_lists_are_enough() {
        let subjects = "['callboard.>', '$JS.API.>', '_INBOX.>']";
        let user = format!("user: u, password: p, permissions: {{ publish: {subjects}, subscribe: {subjects} }}");
        let server = Server::start_with(&format!("authorization {{ users: [{{ {user} }}] }}")).await;
        let options = || NodeOptions::new(server.url(), "test").user_and_password("u", "p");
        let _host = options().builds(async |()| Ok::<_, String>(Board::default())).join().await.unwrap();
        let caller = options().join().await.unwrap();
        let board = caller.spawn::<Board>(&ActorOptions::new().name("board"), ()).await.unwrap();
        board.note("hello").await;
        assert_eq!(caller.get_actor::<Board>("board").await.unwrap().seen("hello").await, 1);
        assert_eq!(caller.list_nodes().await.unwrap().len(), 2);
    }

    async fn each_kind_of_credentials_passes_through_and_wrong_ones_are_named() {
        let [user, stranger] = [(); 2].map(|()| KeyPair::new_user());
        let by_nkey = format!("users: [{{nkey: {}}}]", user.public_key());
        let kinds: [(&str, Give, _); 3] = [
            ("token: sesame", |it, token| it.token(token), ["sesame".into(), "barley".into()]),
            ("user: u, password: p", |it, word| it.user_and_password("u", word), ["p".into(), "q".into()]),
            (&by_nkey, |it, seed| it.nkey(seed), [user, stranger].map(|it| it.seed().unwrap())),
        ];
        for (expected, give, [right, wrong]) in kinds {
            let server = Server::start_with(&format!("authorization {{ {expected} }}")).await;
            let options = || NodeOptions::new(server.url(), "test");
            assert_refused(options(), Unauthorized, "the credentials that it expects").await;
            assert_refused(give(options(), wrong), Unauthorized, "the credentials that it expects").await;
            assert_joins(give(options(), right)).await;
        }
    }

    async fn tls_checks_both_sides() {
        let dir = tempfile::tempdir().unwrap();
        let [[root, _], [other_root, _]] = ["root", "other"].map(|name| certify(dir.path(), name, None));
        let [[certificate, key], [own, own_key]] = ["server", "node"].map(|name| certify(dir.path(), name, Some("root")));
        let [certificate, key, ca] = [&certificate, &key, &root].map(|path| path.display());
        let settings = format!("tls {{ cert_file: '{certificate}', key_file: '{key}', ca_file: '{ca}', verify: true }}");
        let server = Server::start_with(&settings).await;
        let trusting = |root| NodeOptions::new(server.url(), "test").root_certificates(root);

        assert_refused(trusting(&other_root).client_certificate(&own, &own_key), Connect, "`NodeOptions::root_certificates`").await;
        assert_refused(trusting(&root), Connect, "`client_certificate`").await;
        assert_joins(trusting(&root).client_certificate(&own, &own_key)).await;
        // This server greets first.
        assert_refused(trusting(&root).client_certificate(&own, &own_key).tls_first(), Connect, "cannot connect").await;

        let plain = Server::start(&["--jetstream"]).await;
        assert_refused(NodeOptions::new(plain.url(), "test").root_certificates(&root), Connect, "cannot connect").await;
    }
}
