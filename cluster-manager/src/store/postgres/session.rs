//! The leader's connections, which last as long as its term.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use bytes::BytesMut;
use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryFutureExt};
use tokio::runtime::Handle;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_util::sync::CancellationToken;

use super::server::{Server, within};
use crate::store::sql::{Cells, Database, Lane, Session, Statement, Value};
use crate::store::{StoreError, StoreResult, Trouble};

/// For any one call that is not [`Lane::Bulk`].
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Pools {
    control: Pool,
    requests: Pool,
    bulk: Pool,
    /// What begins a write.
    fenced: String,
    runtime: Handle,
    /// Fails every call, also those that wait.
    ended: CancellationToken,
}

impl Pools {
    pub(super) fn new(server: &Server, epoch: i64, holder: &str, ended: CancellationToken) -> Self {
        let pool = |size| {
            let manager = Manager::from_connect(Default::default(), server.clone(), ManagerConfig::default());
            Pool::builder(manager).max_size(size).build().expect("only time-outs need a runtime")
        };
        let fenced = format!("BEGIN; SELECT fence({epoch}, '{holder}')");
        Self { control: pool(1), requests: pool(6), bulk: pool(3), fenced, runtime: Handle::current(), ended }
    }

    /// A session that sees one moment.
    pub(super) fn moment(&self, lane: Lane) -> StoreResult<PgSession<'_>> {
        self.session(lane, Some("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"))
    }

    pub(super) fn transaction(&self, lane: Lane) -> StoreResult<PgSession<'_>> {
        self.session(lane, Some(&self.fenced))
    }

    fn session<'a>(&'a self, lane: Lane, opening: Option<&'a str>) -> StoreResult<PgSession<'a>> {
        let pool = match lane {
            Lane::Control => &self.control,
            Lane::Requests => &self.requests,
            Lane::Bulk => &self.bulk,
        };
        let connection = self.wait(
            lane,
            pool.get().map_err(|error| match error {
                PoolError::Backend(error) => error.into(),
                error => StoreError::new(Trouble::Away, error),
            }),
        )?;
        let (is_open, has_failed) = Default::default();
        Ok(PgSession { pools: self, lane, connection: Some(connection), opening: opening.into(), is_open, has_failed })
    }

    fn wait<T>(&self, lane: Lane, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let patience = if let Lane::Bulk = lane { Duration::MAX } else { PATIENCE };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.ended.cancelled() => Err(StoreError::new(Trouble::Away, "this manager no longer leads")),
                result = within(patience, call) => result,
            }
        })
    }
}

impl Database for Pools {
    fn read(&self, lane: Lane) -> StoreResult<Box<dyn Session + '_>> {
        Ok(Box::new(self.session(lane, None)?))
    }

    fn write(&self, lane: Lane) -> StoreResult<Box<dyn Session + '_>> {
        Ok(Box::new(self.transaction(lane)?))
    }

    fn sequences(&self) -> &'static str {
        "sequences"
    }
}

pub struct PgSession<'a> {
    pools: &'a Pools,
    lane: Lane,
    /// There until this is dropped.
    connection: Option<Object>,
    /// What begins its transaction. It is sent with the first statement, which saves a round trip.
    opening: Cell<Option<&'a str>>,
    is_open: Cell<bool>,
    has_failed: Cell<bool>,
}

impl PgSession<'_> {
    /// Runs any number of statements that have no parameters.
    pub fn script(&self, sql: &str) -> StoreResult<()> {
        self.send(self.connection().batch_execute(sql))
    }

    fn connection(&self) -> &Object {
        self.connection.as_ref().expect("it is taken only by drop")
    }

    fn prepare(&self, sql: &str) -> StoreResult<tokio_postgres::Statement> {
        self.wait(self.connection().prepare_cached(&sql.replace('?', "$")).err_into())
    }

    /// Requests leave in the order in which they are first polled, so the opening goes before `call`.
    fn send<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> StoreResult<T> {
        let Some(opening) = self.opening.take() else { return self.wait(call.err_into()) };
        self.is_open.set(true);
        self.wait(async { Ok(tokio::try_join!(biased; self.connection().batch_execute(opening), call)?.1) })
    }

    fn wait<T>(&self, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        // The server would answer the COMMIT of a failed transaction with success.
        if self.has_failed.get() {
            return Err(StoreError::new(Trouble::Away, "an earlier statement has failed"));
        }
        self.pools.wait(self.lane, call).inspect_err(|_| self.has_failed.set(true))
    }
}

impl Session for PgSession<'_> {
    fn each(&self, sql: &str, values: Vec<Value>, visit: &mut dyn FnMut(Cells) -> StoreResult<()>) -> StoreResult<()> {
        let statement = self.prepare(sql)?;
        let mut rows = std::pin::pin!(self.send(self.connection().query_raw(&statement, values))?.ready_chunks(256));
        while let Some(rows) =
            self.wait(async { Ok(rows.next().await.map(Result::<Vec<_>, _>::from_iter).transpose()?) })?
        {
            for row in rows {
                visit(Cells((0..row.len()).map(|at| row.try_get(at)).collect::<Result<Vec<_>, _>>()?.into_iter()))?;
            }
        }
        Ok(())
    }

    fn run(&self, statements: Vec<Statement>) -> StoreResult<()> {
        let prepared = statements.iter().map(|(sql, _)| self.prepare(sql)).collect::<StoreResult<Vec<_>>>()?;
        let calls =
            prepared.iter().zip(statements).map(|(sql, (_, values))| self.connection().execute_raw(sql, values));
        self.send(try_join_all(calls)).map(drop)
    }

    fn commit(&self) -> StoreResult<()> {
        self.script("COMMIT").inspect(|()| self.is_open.set(false))
    }
}

impl Drop for PgSession<'_> {
    fn drop(&mut self) {
        if self.is_open.get() {
            drop(self.script("ROLLBACK"));
        }
        if self.has_failed.get() {
            drop(self.connection.take().map(Object::take));
        }
    }
}

type Failure = Box<dyn Error + Send + Sync>;

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(kind, out),
            // PostgreSQL's text holds no NUL. JSON escapes it, so this touches only what is searched.
            Self::Text(text) => text.replace('\0', "\u{fffd}").to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        match *kind {
            Type::INT8 => i64::from_sql(kind, raw).map(Self::Int),
            Type::TEXT => String::from_sql(kind, raw).map(Self::Text),
            _ => Ok(Self::Bytes(raw.to_vec())),
        }
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}
