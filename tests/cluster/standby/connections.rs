//! Reaching the database and the other managers: wrong URLs, and TLS.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Standbys;
use super::postgres::PASSWORD;
use crate::support::{assert_mentions, error_of, eventually, stdout_of};

/// A new root, and a certificate and its key that the root has signed for this name.
fn certify(name: &str) -> [String; 3] {
    let (mut root, mut own) = (CertificateParams::default(), CertificateParams::new([name.to_owned()]).unwrap());
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    own.distinguished_name.push(DnType::CommonName, name);
    let (root, key) =
        (CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    [root.pem(), own.signed_by(&key, &root).unwrap().pem(), key.serialize_pem()]
}

impl Standbys {
    fn refusal_of(&self, url: &str) -> String {
        error_of(self.manager_command(0).args(["--database", url]))
    }

    /// Whether a manager's connections with this URL are encrypted.
    fn encrypts(&mut self, url: &str) -> bool {
        self.start_manager_with(0, self.manager_command(0).args(["--database", url]));
        self.settle();
        let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'stoke'";
        let is_encrypted = self.database.sql(sql) == "t";
        self.hosts[0].manager = None;
        is_encrypted
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_url_is_refused_with_its_cause_and_never_with_its_password() {
    let cluster = Standbys::prepare("{}");
    let url = cluster.database.url();
    cluster.database.psql("postgres", "CREATE DATABASE latin OWNER stoke ENCODING 'LATIN1' TEMPLATE template0");
    let other = |name| cluster.database.url_of(name, cluster.database.port);
    for (url, cause) in [
        (url.replace("postgres:", "mysql:"), "must be a URL such as postgres://"),
        (format!("{url}?sslmode=sure"), "sslmode is disable, prefer, require, verify-ca or verify-full"),
        (format!("{url}?colour=red"), "colour"),
        (format!("{url}?sslmode=require"), "server does not support TLS"),
        (format!("{url}?sslmode=verify-full&sslrootcert=absent.pem"), "absent.pem"),
        (url.replace("stoke:", "stoke:x"), "password authentication failed"),
        (other("absent"), r#"database "absent" does not exist"#),
        (other("postgres"), "cannot make the schema stokehold: permission denied"),
        (other("latin"), "its encoding is LATIN1"),
    ] {
        let refusal = cluster.refusal_of(&url);
        assert!(refusal.contains(cause) && !refusal.contains(&PASSWORD[..4]), "{url}: {refusal}");
    }
    assert!(!stdout_of(cluster.manager_command(0).arg("--help")).contains(&PASSWORD[..4]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_to_the_database_is_as_sslmode_says() {
    let mut cluster = Standbys::prepare("{}");
    let url = cluster.database.url();
    assert!(!cluster.encrypts(&format!("{url}\r\n")));
    let ([root, certificate, key], [users_root, users, users_key]) = (certify("localhost"), certify("stoke"));
    for (name, text) in [("server.crt", &certificate), ("server.key", &key), ("users.crt", &users_root)] {
        cluster.database.write(name, text);
    }
    for (name, text) in [("root", &root), ("other", &users_root), ("own", &users), ("key", &users_key)] {
        fs::write(cluster.path(name), text).unwrap();
    }
    cluster.database.configure("ssl = on\nssl_ca_file = 'users.crt'");
    cluster.database.stop("fast");
    cluster.database.resume();

    let by_name = url.replace("127.0.0.1", "localhost");
    assert!(!cluster.encrypts(&format!("{url}?sslmode=disable")));
    for url in [
        url.clone(),
        format!("{url}?sslmode=require&channel_binding=require"),
        format!("{url}?sslmode=verify-ca&sslrootcert=root"),
        format!("{by_name}?sslmode=verify-full&sslrootcert=root"),
    ] {
        assert!(cluster.encrypts(&url), "{url}");
    }
    assert_mentions(
        &cluster.refusal_of(&format!("{url}?sslmode=verify-full&sslrootcert=root")),
        &["not valid for name"],
    );
    for mode in ["require", "verify-ca", "verify-full"] {
        let refusal = cluster.refusal_of(&format!("{by_name}?sslmode={mode}&sslrootcert=other"));
        assert_mentions(&refusal, &["invalid peer certificate"]);
    }

    cluster.database.write("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 cert\n");
    cluster.database.stop("fast");
    cluster.database.resume();
    assert_mentions(&cluster.refusal_of(&url), &["requires a valid client certificate"]);
    assert!(cluster.encrypts(&format!("{url}?sslcert=own&sslkey=key")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_reaches_a_leader_whose_certificate_is_for_another_name_also_after_a_renewal() {
    let mut cluster = Standbys::prepare("{}");
    let issue = |cluster: &Standbys, at: usize| {
        for (name, text) in ["root", "certificate", "key"].into_iter().zip(certify("localhost")) {
            fs::write(cluster.path(&format!("{name}-{at}")), text).unwrap();
        }
    };
    for at in 0..2 {
        issue(&cluster, at);
        let tls = [format!("--tls-cert=certificate-{at}"), format!("--tls-key=key-{at}")];
        cluster.start_manager_with(at, cluster.manager_command(at).args(tls));
        eventually("its role", || {
            ["leads", "stands by"].iter().any(|role| cluster.log_of(at).contains(role)).then_some(())
        });
    }
    let [leader, standby] = [0, 1].map(|at| cluster.hosts[at].api.url.replace("http:", "https:"));
    let check = |cluster: &Standbys| {
        let mut managers = cluster.all.stoke(&["managers", "--url", &standby.replace("127.0.0.1", "localhost")]);
        let table = stdout_of(managers.env("SSL_CERT_FILE", cluster.path("root-1")));
        assert_mentions(table.lines().nth(1).unwrap(), &["leader", &leader]);
    };
    check(&cluster);
    issue(&cluster, 0);
    eventually("the renewal", || cluster.log_of(0).contains("took the renewed certificate").then_some(()));
    // A new process has no connection from before.
    cluster.start_manager_with(1, cluster.manager_command(1).args(["--tls-cert=certificate-1", "--tls-key=key-1"]));
    check(&cluster);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_host_that_hangs_does_not_hide_the_next() {
    let (mut cluster, hung) = (Standbys::prepare("{}"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, hung) = (cluster.database.url(), hung.local_addr().unwrap());
    assert!(!cluster.encrypts(&url.replace('@', &format!("@{hung},{hung},{hung},"))));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_names_a_wrong_address_and_another_admin_token() {
    let mut cluster = Standbys::prepare("{}");
    cluster.start_manager_with(0, cluster.manager_command(0).args(["--advertise", &cluster.hosts[1].api.url]));
    cluster.settle();
    cluster.start_manager(1);
    let says = || cluster.hosts[1].api.call("GET", "/api/v1/nodes", &[], b"").1;
    eventually("the advice", || says().contains("give it --advertise").then_some(()));

    cluster.hosts[1].manager = None;
    cluster.start_manager(0);
    cluster.settle();
    cluster.start_manager_with(1, cluster.manager_command(1).env("STOKE_TOKEN", "another"));
    eventually("the warning", || cluster.log_of(1).contains("STOKE_TOKEN is not the leader's").then_some(()));
}
