//! A PostgreSQL server of one test's own, on loopback. Its programs are on the path, or where Debian puts them.

#![allow(dead_code, reason = "no suite uses all of it")]

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// The server refuses to run as root.
const NOBODY: u32 = 65_534;
pub const PASSWORD: &str = "s3cr@t";

pub struct Postgres {
    pub host: String,
    pub port: u16,
    folder: TempDir,
    as_nobody: bool,
}

impl Postgres {
    pub fn start() -> Self {
        Self::listening_on("127.0.0.1")
    }

    /// The user `stoke` owns the database `stoke`, and has no other right.
    pub fn listening_on(host: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let as_nobody = folder.path().metadata().unwrap().uid() == 0;
        let server = Self { host: host.to_owned(), port: free_port(), folder, as_nobody };
        server.hand_over(server.folder.path());
        let initdb =
            ["--no-sync", "--username=postgres", "--encoding=UTF8", "--no-locale", "--auth-host=scram-sha-256"];
        server.run("initdb", &initdb);
        server.append("pg_hba.conf", "host all all samenet scram-sha-256\nhost all all 10.0.0.0/8 scram-sha-256");
        let (port, sockets) = (server.port, server.folder.path().display());
        server.configure(&format!("listen_addresses = '{host}'\nport = {port}\nunix_socket_directories = '{sockets}'"));
        server.resume();
        server.psql("postgres", &format!("CREATE USER stoke PASSWORD '{PASSWORD}'"));
        server.create("stoke");
        server
    }

    /// Returns the URL of a new database.
    pub fn create(&self, name: &str) -> String {
        self.psql("postgres", &format!("CREATE DATABASE {name} OWNER stoke"));
        self.url_of(name, self.port)
    }

    pub fn url(&self) -> String {
        self.url_of("stoke", self.port)
    }

    pub fn url_of(&self, database: &str, port: u16) -> String {
        format!("postgres://stoke:{}@{}:{port}/{database}", PASSWORD.replace('@', "%40"), self.host)
    }

    /// Runs statements in the database `stoke` as the superuser, and returns what they print.
    pub fn sql(&self, sql: &str) -> String {
        self.psql("stoke", sql)
    }

    pub fn psql(&self, database: &str, sql: &str) -> String {
        String::from_utf8(succeed(self.psql_command(database).args(["--command", sql]))).unwrap().trim().to_owned()
    }

    pub fn psql_command(&self, database: &str) -> Command {
        let mut psql = self.command("psql");
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", database]);
        psql.env("PGHOST", self.folder.path()).env("PGPORT", self.port.to_string()).env("PGUSER", "postgres");
        psql.env("PGOPTIONS", "-c search_path=stokehold");
        psql
    }

    /// Takes effect at the next start.
    pub fn configure(&self, settings: &str) {
        self.append("postgresql.conf", settings);
    }

    /// Writes a file that only the server can read, into its data folder.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.data().join(name), text).unwrap();
        fs::set_permissions(self.data().join(name), fs::Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&self.data().join(name));
    }

    /// `fast` is in order, and `immediate` is a crash.
    pub fn stop(&self, mode: &str) {
        self.run("pg_ctl", &["stop", "--mode", mode]);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--log", "server.log"]);
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn append(&self, name: &str, lines: &str) {
        self.write(name, &format!("{}\n{lines}\n", fs::read_to_string(self.data().join(name)).unwrap()));
    }

    fn hand_over(&self, path: &Path) {
        chown(path, self.as_nobody.then_some(NOBODY), None).unwrap();
    }

    fn run(&self, program: &str, args: &[&str]) {
        succeed(self.command(program).args(args));
    }

    fn command(&self, program: &str) -> Command {
        let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|entry| entry.unwrap().path());
        let found = debian.map(|version| version.join("bin").join(program)).filter(|path| path.exists()).max();
        let mut command = Command::new(found.unwrap_or(program.into()));
        command.current_dir(self.folder.path()).env("PGDATA", self.data());
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.command("pg_ctl").args(["stop", "--mode", "immediate"]).output());
    }
}

/// One that the system will not give to anybody else while its server is restarted.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..30_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; is PostgreSQL installed?"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
