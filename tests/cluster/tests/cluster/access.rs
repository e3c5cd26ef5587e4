//! Credentials and TLS.

use std::path::{Path, PathBuf};
use std::process::Command;

use callboard::cluster::ClusterErrorKind::{Connect, Unauthorized};
use callboard::cluster::NodeOptions;
use callboard_cluster_tests::Server;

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

tests! {
    async fn each_kind_of_credentials_passes_through_and_wrong_ones_are_named() {
        let [user, stranger] = [(); 2].map(|()| nkeys::KeyPair::new_user());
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

        let plain = Server::start(&["--jetstream"]).await;
        assert_refused(NodeOptions::new(plain.url(), "test").root_certificates(&root), Connect, "cannot connect").await;
    }
}
