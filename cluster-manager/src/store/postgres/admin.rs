//! The generated admin token, which managers share through the database.

use std::sync::Arc;

use stokehold_protocol::random_token;

use super::Cache;
use super::session::Pools;
use crate::store::records::{remove_setting, setting, setting_or};
use crate::store::sql::{Database, Lane};
use crate::store::{AdminToken, StoreResult};

pub(super) const SETTING: &str = "admin_token";

pub(super) struct SharedToken(pub Arc<Pools>, pub Cache);

impl AdminToken for SharedToken {
    fn settle(&self, given: Option<String>) -> StoreResult<String> {
        let session = self.0.write(Lane::Control)?;
        let Some(given) = given else {
            let token = setting_or(&*session, SETTING, random_token())?;
            session.commit()?;
            return self.1.show_token(&token).map(|()| token);
        };
        if setting(&*session, SETTING)?.is_some_and(|earlier| earlier != given) {
            session.run(vec![remove_setting(SETTING)])?;
            tracing::info!("removed the earlier admin token from the database");
        }
        session.commit().map(|()| given)
    }
}
