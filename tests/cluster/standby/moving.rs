//! From a data folder into a database, and out again as a backup.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use super::{Standbys, until_told};
use crate::harness::Process;
use crate::released::{self, KEEP_ALL, LATEST};
use crate::support::{assert_mentions, error_of, eventually, stdout_of};

impl Standbys {
    /// Every file of a data folder with its hash, but for the cache.
    fn contents_of(&self, data: &str) -> String {
        let list = "find . -path ./cache -prune -o -type f -exec sha256sum {} + | sort";
        stdout_of(Command::new("sh").args(["-c", list]).current_dir(self.path(data)))
    }

    fn start_both(&mut self) {
        (0..2).for_each(|at| self.start_manager(at));
        self.settle();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_managers_with_a_folder_of_each_format_move_it_in_whole() {
    (1..=LATEST).for_each(move_in);
}

fn move_in(format: u32) {
    let mut cluster = Standbys::prepare(KEEP_ALL);
    (0..2).for_each(|at| released::unpack_folder(format, &cluster.path(&format!("manager-{at}"))));
    let before = cluster.contents_of("manager-0");
    cluster.start_both();
    released::assert_whole(format, &cluster, &cluster.path("large"));
    let moves = (0..2).map(|at| cluster.log_of(at).matches("the database now holds all").count());
    assert_eq!(
        (moves.sum::<usize>(), cluster.contents_of("manager-0"), cluster.contents_of("manager-1")),
        (1, before.clone(), before)
    );

    // The folders are out of date now, and must not come back.
    cluster.start_both();
    assert_eq!(cluster.app("app-4").state(), "failed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_each_format_opens_whole() {
    (1..=LATEST).for_each(open_database);
}

fn open_database(format: u32) {
    let mut cluster = Standbys::prepare(KEEP_ALL);
    let dump = stdout_of(Command::new("gzip").arg("-dc").arg(released::fixture(format, "database.sql.gz")));
    fs::write(cluster.path("dump.sql"), format!("SET ROLE stoke;\n{dump}")).unwrap();
    stdout_of(cluster.database.psql_command("stoke").stdin(File::open(cluster.path("dump.sql")).unwrap()));
    cluster.start_both();
    released::assert_whole(format, &cluster, &cluster.path("large"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_folder_moves_in_although_a_manager_with_none_came_first() {
    let mut cluster = Standbys::prepare(KEEP_ALL);
    cluster.start_manager(1);
    cluster.settle();
    released::unpack_folder(LATEST, &cluster.path("manager-0"));
    cluster.start_manager(0);
    cluster.settle();
    released::assert_whole(LATEST, &cluster, &cluster.path("large"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_application_lives_through_a_move_that_is_interrupted_and_a_backup_restores() {
    let mut cluster = Standbys::prepare("{}");
    // An unused database, in which the move can be held up.
    cluster.start_manager(1);
    cluster.settle();
    cluster.hosts[1].manager = None;
    cluster.start_manager_with(0, cluster.manager_command(0).env_remove("STOKE_DATABASE"));
    let alone = cluster.hosts[0].api.clone();
    cluster.start_agents();
    let id = cluster.submit_script(&format!("echo before; {}; echo after", until_told("go")));
    eventually("the first line", || (alone.output(&id) == "before\n").then_some(()));
    cluster.signal(0, SIGKILL);
    cluster.hosts[0].manager = None;
    let before = cluster.contents_of("manager-0");

    let hold_up = "CREATE FUNCTION hold_up() RETURNS trigger LANGUAGE plpgsql AS \
                   'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END'; \
                   CREATE TRIGGER hold_up BEFORE INSERT ON artifacts FOR EACH ROW EXECUTE FUNCTION hold_up()";
    cluster.database.sql(hold_up);
    let mut holder =
        Process(cluster.database.psql_command("stoke").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    writeln!(holder.0.stdin.as_ref().unwrap(), "SELECT pg_advisory_lock(1);").unwrap();
    let locks = |cluster: &Standbys| {
        cluster.database.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = 0")
    };
    eventually("the lock", || (locks(&cluster) == "1").then_some(()));
    cluster.start_manager(0);
    eventually("the move to reach the artifacts", || (locks(&cluster) == "2").then_some(()));
    cluster.signal(0, SIGKILL);
    drop(holder.0.stdin.take());

    // Not even a manager that has a store of its own takes the database.
    released::unpack_folder(LATEST, &cluster.path("other"));
    cluster.start_manager_with(1, cluster.manager_command(1).args(["--data", "other"]));
    let says = || cluster.hosts[1].api.call("GET", "/api/v1/nodes", &[], b"").1;
    eventually("the reason", || says().contains("manager-0 on").then_some(()));
    assert_mentions(&says(), &["has not finished; start the manager that has that folder"]);
    assert_mentions(&cluster.log_of(1), &["other is not moved into it"]);
    let used = cluster.database.create("used");
    let elsewhere = format!("127.0.0.1:{}", super::free_port());
    cluster.start_manager_with(
        0,
        cluster.manager_command(0).args(["--data", "third", "--listen", &elsewhere, "--database", &used]),
    );
    stdout_of(&mut alone.stoke(&[
        "token",
        "create",
        "workers",
        "--role",
        "node",
        "--url",
        &format!("http://{elsewhere}"),
    ]));
    cluster.hosts[0].manager = None;
    assert_mentions(&error_of(cluster.manager_command(0).args(["--database", &used])), &["has running applications"]);
    cluster.start_manager(0);
    cluster.settle();
    cluster.signal(0, SIGTERM);
    cluster.hosts[0].manager = None;
    assert_eq!(cluster.contents_of("manager-0"), before);
    cluster.tell("go");
    cluster.ended(&id, "succeeded");
    assert_eq!(cluster.output(&id), "before\nafter\n");

    let unfinished = cluster.submit(&["--driver-cpu", "100", "/bin/true"]);
    stdout_of(cluster.all.stoke(&["backup"]).arg(cluster.path("backup.tar")));
    cluster.hosts[1].manager = None;
    cluster.database.sql("DROP SCHEMA stokehold CASCADE");
    stdout_of(Command::new("tar").args(["-xf", "backup.tar", "-C", "manager-1"]).current_dir(&cluster.folder));
    cluster.start_manager(1);
    cluster.settle();
    assert_eq!(cluster.output(&id), "before\nafter\n");
    assert_mentions(cluster.ended(&unfinished, "failed").reason(), &["backup"]);
}
