//! One manager's part in choosing the leader. `lease.sql` has the database's part.

use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use stokehold_protocol::VERSION;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::migrations::MIGRATIONS;
use super::server::{Server, within};
use crate::store::{StoreError, StoreResult, Trouble};

/// How long a lease lasts after its last renewal, by the database's clock.
const LEASE: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How long the database may be silent. A leader then stops acting, before its lease has run out.
const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps a manager's row fresh, and removes those of earlier runs. Like a renewal, it is not worth waiting for the disk.
const ANNOUNCE: &str = "\
    WITH gone AS (DELETE FROM managers WHERE id IN (SELECT id FROM managers WHERE id <> $1 \
        AND (url = $3 AND name = $2 AND heard < now() - interval '3s' OR heard < now() - interval '10 minutes') \
        FOR UPDATE SKIP LOCKED)) \
    INSERT INTO managers VALUES ($1, $2, $3, $4, $5, now()) \
    ON CONFLICT (id) DO UPDATE SET certificate = $4, heard = now() \
    RETURNING set_config('synchronous_commit', 'off', true)";
const RENEW: &str = "\
    UPDATE lease SET expires = clock_timestamp() + make_interval(secs => $3) WHERE epoch = $1 AND holder = $2 \
    RETURNING set_config('synchronous_commit', 'off', true)";
/// Whether no folder has filled the database, and nobody has put anything in it.
pub(super) const UNUSED: &str = "SELECT format FROM contents WHERE moved_from IS NULL \
                                 AND NOT EXISTS (SELECT FROM sequences) AND NOT EXISTS (SELECT FROM tokens) \
                                 AND NOT EXISTS (SELECT FROM schedules)";

/// A manager, as the others know it.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub id: String,
    pub name: String,
    pub url: String,
    /// The SHA-256 of the certificate that it serves.
    pub certificate: Option<Vec<u8>>,
}

/// What one look at the database shows.
pub struct View {
    pub epoch: i64,
    /// Who holds the lease, unless it has run out or its holder's session has ended.
    pub holder: Option<String>,
    pub managers: Vec<Peer>,
    pub format: usize,
    /// The data folder that has begun to fill the database, and has not finished.
    pub moving_from: Option<String>,
    /// The [`EarlierStore::identity`](super::EarlierStore) of what fills the database, or has filled it.
    pub moved_store: Option<String>,
}

impl View {
    /// Whether this version can work with what is stored.
    pub fn check_format(&self) -> StoreResult<()> {
        let known = MIGRATIONS.len();
        if self.format > known { Err(StoreError::of_later_format(self.format, known)) } else { Ok(()) }
    }
}

/// A question whether the lease is still held. It is answered if so, and dropped if not.
type Confirmation = oneshot::Sender<()>;

/// A leader's way to ask whether it still is one. The default is for a manager with no database, which always is.
#[derive(Clone, Default)]
pub struct Lease(Option<mpsc::UnboundedSender<Confirmation>>);

impl Lease {
    pub fn is_shared(&self) -> bool {
        self.0.is_some()
    }

    /// `true` proves that no other manager had led by the time of the call. So all that this one knew then was current.
    pub async fn is_held(&self) -> bool {
        let (Some(holder), (question, answer)) = (&self.0, oneshot::channel()) else { return true };
        holder.send(question).is_ok() && answer.await.is_ok()
    }
}

/// After any failure it lets its session go, and with that the lease.
pub struct Candidate {
    pub(super) server: Server,
    /// Asked each time, since a certificate can be renewed.
    pub(super) own: Box<dyn Fn() -> Peer + Send + Sync>,
    session: Option<ClientWrapper>,
    announce_at: Instant,
}

impl Candidate {
    pub fn new(server: Server, own: impl Fn() -> Peer + Send + Sync + 'static) -> Self {
        Self { server, own: Box::new(own), session: None, announce_at: Instant::now() }
    }

    pub async fn look(&mut self) -> StoreResult<View> {
        if self.session.as_ref().is_none_or(|session| session.is_closed()) {
            self.session = Some(within(PATIENCE + self.server.detour(), self.join()).await?);
            self.announce_at = Instant::now();
        }
        self.announce().await?;
        let sql = "SELECT epoch, CASE WHEN NOT is_free(lease) THEN holder END, format, \
                   CASE WHEN moving_in THEN moved_from END, moved_store FROM lease, contents";
        let lease = self.query(sql, &[]).await?.pop();
        let lease = lease.ok_or_else(|| StoreError::new(Trouble::Lasting, "the table stokehold.lease is empty"))?;
        let peer = |row: &Row| Peer { id: row.get(0), name: row.get(1), url: row.get(2), certificate: row.get(3) };
        let managers = self.query("SELECT id, name, url, certificate FROM managers", &[]).await?;
        Ok(View {
            epoch: lease.get(0),
            holder: lease.get(1),
            format: lease.get::<_, i64>(2) as usize,
            moving_from: lease.get(3),
            moved_store: lease.get(4),
            managers: managers.iter().map(peer).collect(),
        })
    }

    /// Whether a data folder may fill the database.
    pub async fn is_unused(&mut self, view: &View) -> StoreResult<bool> {
        // A database of an earlier format has had a leader of an earlier version.
        Ok(view.format == 0 || view.format == MIGRATIONS.len() && !self.query(UNUSED, &[]).await?.is_empty())
    }

    /// The admin token that a leader has generated, if any.
    pub async fn admin_token(&mut self) -> StoreResult<Option<String>> {
        let rows = self.query("SELECT value FROM settings WHERE name = $1", &[&super::admin::SETTING]).await?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    /// Returns the new epoch, unless another manager was quicker. Only force takes a lease that is held.
    pub async fn take(&mut self, view: &View, by_force: bool) -> StoreResult<Option<i64>> {
        let (id, seconds) = ((self.own)().id, LEASE.as_secs_f64());
        let rows = self.query("SELECT take_lease($1, $2, $3, $4)", &[&view.epoch, &id, &seconds, &by_force]).await?;
        Ok(rows.iter().any(|row| row.get(0)).then_some(view.epoch + 1))
    }

    /// The future renews the lease until it is lost, and says how.
    pub fn hold(&mut self, epoch: i64) -> (Lease, impl Future<Output = StoreError>) {
        let (questions, asking) = mpsc::unbounded_channel();
        (Lease(Some(questions)), self.renew(epoch, asking))
    }

    /// One query confirms the lease for all who asked before that query.
    async fn renew(&mut self, epoch: i64, mut asking: mpsc::UnboundedReceiver<Confirmation>) -> StoreError {
        let (id, mut waiting) = ((self.own)().id, Vec::new());
        loop {
            tokio::select! {
                1.. = asking.recv_many(&mut waiting, usize::MAX) => {}
                () = tokio::time::sleep_until(self.announce_at) => {}
            }
            let held = match self.announce().await {
                Ok(true) => self.query(RENEW, &[&epoch, &id, &LEASE.as_secs_f64()]).await,
                Ok(false) => self.query("SELECT FROM lease WHERE epoch = $1 AND holder = $2", &[&epoch, &id]).await,
                Err(error) => Err(error),
            };
            match held {
                Ok(rows) if rows.is_empty() => return StoreError::new(Trouble::Away, "another manager has the lease"),
                Ok(_) => waiting.drain(..).for_each(|asker| _ = asker.send(())),
                Err(error) => return error,
            }
        }
    }

    /// Gives up the lease, if it has it.
    pub fn resign(&mut self) {
        self.session = None;
    }

    /// Also takes this manager off the list, if that can be done at once.
    pub async fn leave(mut self) {
        let id = (self.own)().id;
        drop(within(Duration::from_millis(500), self.query("DELETE FROM managers WHERE id = $1", &[&id])).await);
    }

    async fn join(&self) -> StoreResult<ClientWrapper> {
        let session = self.server.session().await?;
        let encoding: String = session.query_one("SHOW server_encoding", &[]).await?.get(0);
        if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
            let message = format!("its encoding is {encoding}; create it with ENCODING 'UTF8'");
            return Err(StoreError::new(Trouble::Lasting, message));
        }
        // A user who was given the schema may have no right to create one, and IF NOT EXISTS would still ask for that.
        let sql = format!(
            "SELECT pg_advisory_xact_lock(1398033224, 1); DO $once$ BEGIN \
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stokehold') THEN CREATE SCHEMA stokehold; END IF; \
             IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'stokehold' AND tablename = 'lease') THEN \
             EXECUTE $all${}$all$; END IF; END $once$",
            include_str!("lease.sql")
        );
        let made = session.batch_execute(&sql).await;
        made.map(|()| session).map_err(|error| StoreError::from(error).during("cannot make the schema stokehold"))
    }

    /// Says whether it was due.
    async fn announce(&mut self) -> StoreResult<bool> {
        if Instant::now() < self.announce_at {
            return Ok(false);
        }
        self.announce_at = Instant::now() + RENEW_EVERY;
        let Peer { id, name, url, certificate } = (self.own)();
        self.query(ANNOUNCE, &[&id, &name, &url, &certificate, &VERSION]).await.map(|_| true)
    }

    async fn query(&mut self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> StoreResult<Vec<Row>> {
        let session = self.session.as_ref().ok_or_else(|| StoreError::new(Trouble::Away, "connection closed"))?;
        let rows = within(PATIENCE, async { Ok(session.query(&session.prepare_cached(sql).await?, values).await?) });
        rows.await.inspect_err(|_| self.resign())
    }
}
