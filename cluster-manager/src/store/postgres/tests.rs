//! The lease and the schema, on a real server.

use tokio::runtime::Runtime;

use super::migrations::{self, MIGRATIONS};
use crate::store::Trouble;
use crate::store::sql::{Database, Lane, values};
use crate::store::tests::server::Postgres;
use crate::store::tests::{candidate, lead};

const WRITE: &str = "INSERT INTO settings VALUES ('name', ?1)";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_stands_still_inside_a_transaction_is_replaced_and_then_can_write_nothing() {
    let (server, runtime) = (Postgres::start(), Runtime::new().unwrap());
    let (mut old, old_pools) = runtime.block_on(lead(&server.url(), "old"));
    migrations::apply(&old_pools.0, MIGRATIONS).unwrap();
    let frozen = old_pools.0.write(Lane::Control).unwrap();
    frozen.run(vec![(WRITE, values!["old"])]).unwrap();

    let mut new = candidate(&server.url(), "new");
    let view = runtime.block_on(new.look()).unwrap();
    assert_eq!((view.holder.as_deref(), runtime.block_on(new.take(&view, false)).unwrap()), (Some("old"), None));
    server.sql("UPDATE lease SET expires = now()");
    assert_eq!(runtime.block_on(new.take(&view, false)).unwrap(), Some(2));
    let new_pools = runtime.block_on(async { new.pools(2, Default::default()) });
    let session = new_pools.0.write(Lane::Control).unwrap();
    session.run(vec![(WRITE, values!["new"])]).and_then(|()| session.commit()).unwrap();

    assert_eq!(frozen.commit().unwrap_err().trouble, Trouble::Away);
    drop(frozen);
    let late = old_pools.0.write(Lane::Control).unwrap();
    let refusal = late.run(vec![("DELETE FROM settings", values![])]).unwrap_err();
    assert_eq!((refusal.to_string().as_str(), late.commit().is_err()), ("this manager no longer leads", true));
    assert_eq!(server.sql("SELECT value FROM settings"), "new");
    let (lease, renewals) = old.hold(1);
    assert!(!runtime.block_on(async { tokio::join!(lease.is_held(), renewals).0 }));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lease_is_free_once_its_session_has_ended_and_only_one_of_many_gets_it() {
    let (server, runtime) = (Postgres::start(), Runtime::new().unwrap());
    runtime.block_on(async {
        let mut all = ["a", "b", "c", "d"].map(|name| candidate(&server.url(), name));
        for epoch in 1..20 {
            let turns = all.iter_mut().map(async |candidate| {
                loop {
                    let view = candidate.look().await.unwrap();
                    if view.epoch == epoch {
                        return None;
                    }
                    if let Some(won) = candidate.take(&view, false).await.unwrap() {
                        return Some(won);
                    }
                }
            });
            let won = futures_util::future::join_all(turns).await;
            assert_eq!(Vec::from_iter(won.iter().flatten()), [&epoch]);
            server.sql("UPDATE lease SET expires = 'infinity'");
            all[won.iter().position(Option::is_some).unwrap()].resign();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_leader_migrates_and_a_failed_migration_leaves_nothing() {
    let (server, runtime) = (Postgres::start(), Runtime::new().unwrap());
    let steps = [MIGRATIONS, &["CREATE TABLE more (n INT)", "nonsense"]].concat();
    let (known, later) = (MIGRATIONS.len(), MIGRATIONS.len() + 1);
    let (mut old, old_pools) = runtime.block_on(lead(&server.url(), "old"));
    migrations::apply(&old_pools.0, &steps[..known]).unwrap();
    let (_new, new_pools) = runtime.block_on(lead(&server.url(), "new"));
    let state = || server.sql("SELECT format, to_regclass('more') IS NOT NULL FROM contents");
    assert!(
        migrations::apply(&old_pools.0, &steps[..later]).is_err() && migrations::apply(&new_pools.0, &steps).is_err()
    );
    assert_eq!(state(), format!("{known}|f"));
    migrations::apply(&new_pools.0, &steps[..later]).unwrap();
    assert_eq!(state(), format!("{later}|t"));
    let view = runtime.block_on(old.look()).unwrap();
    for error in [view.check_format(), migrations::apply(&new_pools.0, &steps[..known])] {
        let refusal = format!("format {later}, but this stoke knows formats up to {known}");
        assert!(error.unwrap_err().to_string().contains(&refusal));
    }
}
