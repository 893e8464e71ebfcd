//! A manager that shares a database: it stands by, leads for a term when it gets the lease, and stands by again.

mod front;

use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use front::Front;
use front::{Leader, Role};

use crate::api;
use crate::kubernetes::CallError;
use crate::store::postgres::{self, Cache, Candidate, Peer, View};
use crate::store::{Part, StoreError, StoreResult, Trouble};
use crate::term::{Setup, Term};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long a new database is left to a manager that has a data folder to fill it from.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long a manager whose term could not begin leaves the lease to others.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Standby {
    candidate: Candidate,
    own: Peer,
    front: Front,
    cache: Cache,
    /// The other managers, as the database last listed them.
    others: Vec<Peer>,
    first_contact: Option<Instant>,
    /// Whether it has a data folder to fill an unused database from, and has not led yet.
    may_fill: bool,
    /// The last epoch whose generated admin token is in the data folder.
    token_epoch: i64,
    /// What it last logged about not leading.
    told: String,
}

impl Standby {
    pub fn new(candidate: Candidate, own: Peer, cache: Cache) -> Self {
        let (front, may_fill) = (Front::new(&own.id), cache.earlier_store.is_some());
        let (others, first_contact, token_epoch, told) = Default::default();
        Self { candidate, own, front, cache, others, first_contact, may_fill, token_epoch, told }
    }

    pub fn front(&self) -> Front {
        self.front.clone()
    }

    /// Goes on until something fails that waiting will not mend, or until `stop`. Then it hands the lease on.
    pub async fn run(mut self, setup: &Setup, stop: impl Future) -> anyhow::Result<()> {
        let front = self.front();
        let stopped = async {
            stop.await;
            front.close().await;
        };
        let result = tokio::select! {
            failure = self.serve(setup) => failure,
            () = stopped => Ok(()),
        };
        self.candidate.leave().await;
        result
    }

    async fn serve(&mut self, setup: &Setup) -> anyhow::Result<()> {
        loop {
            let epoch = self.stand_by(setup).await.context("cannot use the database")?;
            let (has_begun, end) = self.lead(setup, epoch).await;
            self.candidate.resign();
            let trouble = end.chain().find_map(|cause| cause.downcast_ref::<StoreError>()).map(|error| error.trouble);
            if trouble.map_or(!end.chain().any(|cause| cause.is::<CallError>()), |it| it == Trouble::Lasting) {
                return Err(end);
            }
            self.refuse(format!("this manager has stopped leading: {end:#}"));
            if !has_begun {
                sleep(PAUSE).await;
            }
        }
    }

    /// Returns the epoch of the lease, once it has won that.
    async fn stand_by(&mut self, setup: &Setup) -> StoreResult<i64> {
        loop {
            match self.try_for_lease(setup).await {
                Ok(Some(epoch)) => return Ok(epoch),
                Ok(None) => {}
                // Later, a password that was changed or a certificate that has run out can be mended while this waits.
                Err(error) if error.trouble == Trouble::Lasting && self.first_contact.is_none() => return Err(error),
                Err(error) => self.do_without_database(error).await,
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn try_for_lease(&mut self, setup: &Setup) -> StoreResult<Option<i64>> {
        let view = self.candidate.look().await?;
        if self.first_contact.is_none() && view.holder.is_none() {
            view.check_format()?;
        }
        let own_store = self.cache.earlier_store.as_ref().map(|own| own.identity.clone());
        let is_own_move = own_store.is_some() && own_store == view.moved_store;
        // A manager that has nothing to fill the database with may have been quicker.
        if self.may_fill && !(view.check_format().is_ok() && self.candidate.is_unused(&view).await?) {
            self.may_fill = false;
            if !is_own_move {
                self.leave_store_behind()?;
            }
        }
        let waited = self.first_contact.get_or_insert_with(Instant::now).elapsed();
        self.others = view.managers.iter().filter(|peer| peer.id != self.own.id).cloned().collect();
        if view.holder.is_some() && !self.may_fill {
            self.follow_holder(&view, setup).await?;
        } else if let Err(error) = view.check_format() {
            self.refuse(format!("no manager leads, and this one cannot use the database: {error}"));
        } else if let Some(folder) = view.moving_from.as_ref().filter(|_| !is_own_move) {
            self.refuse(postgres::unfinished(folder));
        } else {
            self.front.take_up(Role::Vacant("no manager leads yet"));
            if view.format > 0 || self.may_fill || waited >= HEAD_START {
                return self.candidate.take(&view, self.may_fill).await;
            }
        }
        Ok(None)
    }

    /// At this manager's address, the programs that only its own store knows would be refused, and so ended.
    fn leave_store_behind(&self) -> StoreResult<()> {
        let why = format!("it is not empty, so the store in {} is not moved into it", self.cache.data.display());
        if self.cache.earlier_store.as_ref().is_some_and(|own| own.has_running) {
            let remedy = "name an empty database, or another --data to give them up";
            return Err(StoreError::new(
                Trouble::Lasting,
                format!("{why}, and that has running applications; {remedy}"),
            ));
        }
        tracing::warn!("the database is used as it is: {why}");
        Ok(())
    }

    async fn follow_holder(&mut self, view: &View, setup: &Setup) -> StoreResult<()> {
        match self.others.iter().find(|peer| Some(&peer.id) == view.holder.as_ref()).cloned() {
            Some(peer) => self.follow(peer, setup),
            // It is this one's own last term, whose session the database has not seen end.
            None => self.front.take_up(Role::Vacant("no manager leads yet")),
        }
        if setup.token.is_none()
            && view.format > 0
            && self.token_epoch < view.epoch
            && let Some(token) = self.candidate.admin_token().await?
        {
            self.cache.show_token(&token)?;
            self.token_epoch = view.epoch;
        }
        Ok(())
    }

    /// The database may be out of this manager's reach alone, and then another one leads.
    async fn do_without_database(&mut self, error: StoreError) {
        let leads = async |peer: &Peer| Leader::new(peer.clone()).ok()?.does_lead().await.then(|| peer.clone());
        let why = format!("this manager cannot use its database: {error}");
        match join_all(self.others.iter().map(leads)).await.into_iter().flatten().next() {
            Some(peer) => {
                self.tell(format!("{why}; it passes requests to {}", peer.name));
                self.forward_to(peer);
            }
            None => self.refuse(why),
        }
    }

    /// Returns whether the term began, and what ended it.
    async fn lead(&mut self, setup: &Setup, epoch: i64) -> (bool, anyhow::Error) {
        let (ended, mut has_begun) = (CancellationToken::new(), false);
        let (pools, _ends) = (self.candidate.pools(epoch, ended.clone()), ended.drop_guard());
        let (lease, renewals) = self.candidate.hold(epoch);
        let term = async {
            self.front
                .take_up(Role::Vacant("the new leader is reading the database, or filling it from a data folder"));
            let store = postgres::open(pools.clone(), self.cache.clone(), self.own.name.clone()).await?;
            self.may_fill = false;
            let term = Term::begin(setup, store, lease.clone(), Part(pools.0)).await?;
            self.front.take_up(Role::Leading(api::router(term.services.clone()), lease));
            tracing::info!(epoch, "this manager leads");
            (has_begun, self.told) = (true, String::new());
            anyhow::Ok(term.run().await)
        };
        let end = tokio::select! {
            lost = renewals => anyhow::Error::from(lost).context("it cannot renew its lease in the database"),
            end = term => end.unwrap_or_else(|error| error),
        };
        (has_begun, end)
    }

    fn follow(&mut self, peer: Peer, setup: &Setup) {
        let said = format!("this manager stands by for {} at {}", peer.name, peer.url);
        if self.told != said {
            tracing::info!("{said}");
            if let (Ok(leader), Some(token)) = (Leader::new(peer.clone()), setup.token.clone()) {
                tokio::spawn(async move { leader.check_admin_token(&token).await });
            }
            self.told = said;
        }
        self.forward_to(peer);
    }

    fn forward_to(&self, peer: Peer) {
        if !self.front.follows(&peer) {
            let role = Leader::new(peer).map(|leader| Role::Following(leader.into()));
            self.front.take_up(role.unwrap_or_else(|error| Role::Unavailable(format!("the leader's URL: {error}"))));
        }
    }

    fn refuse(&mut self, why: String) {
        self.front.take_up(Role::Unavailable(why.clone()));
        self.tell(why);
    }

    fn tell(&mut self, trouble: String) {
        if self.told != trouble {
            tracing::warn!("{trouble}");
            self.told = trouble;
        }
    }
}
