//! The runs of an object that declares one application. They are numbered, and the uid with the number is each run's
//! idempotency key. A run follows the last if the spec has changed, if it is resumed, or if its restart policy says so.

use std::time::Duration;

use jiff::Timestamp;
use stokehold_manager_core::{Declaration, PodTemplates, Submission};
use stokehold_protocol::{AppId, AppState, Application, Spec, SpecError};

use super::object::{News, Object};
use crate::api::{ApiError, ApiResult, submit};
use crate::control::{Command, Topic};
use crate::kubernetes::key;
use crate::signals::Listener;
use crate::submission::Submitter;

/// What an object's spec comes to.
pub struct Plan {
    pub spec: Spec,
    pub pods: Option<PodTemplates>,
    pub warnings: Vec<String>,
}

/// Which run a status is about, and of which spec. It is written as `NUMBER-REVISION`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mark {
    pub number: u32,
    pub revision: String,
}

impl Mark {
    pub fn read(text: &str) -> Option<Self> {
        let (number, revision) = text.split_once('-')?;
        Some(Self { number: number.parse().ok()?, revision: revision.to_owned() })
    }
}

impl std::fmt::Display for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}-{}", self.number, self.revision)
    }
}

pub struct Wanted<'a> {
    pub revision: String,
    /// What its status says.
    pub mark: Mark,
    /// Whether the status says that the controller itself has stopped the last run, or has started none yet.
    pub was_held: bool,
    pub is_suspended: bool,
    /// Makes the plan of a run.
    pub plan: &'a (dyn Fn(&Mark) -> Result<Plan, SpecError> + Sync),
    /// How long after an attempt that ended like this the next one starts, if any does.
    pub restart: &'a (dyn Fn(AppState, u32) -> Option<Duration> + Sync),
    /// Names a spec's field as the object has it.
    pub locate: fn(&str) -> String,
}

pub enum Phase {
    /// As its application is.
    Mirrored,
    /// The same, but its spec has been changed to one with this fault.
    EditRefused(String),
    /// Its application is being cancelled, for another.
    Replacing,
    Suspending,
    Suspended,
    AwaitingRestart(Duration),
    /// It cannot be submitted yet, for this reason.
    Delayed(String),
    /// It has failed without an application, for this reason.
    Refused(String),
}

pub struct Standing {
    pub mark: Mark,
    pub phase: Phase,
    /// The latest run, with which attempt at its spec that is.
    pub run: Option<(Application, u32)>,
    pub listener: Option<Listener<Topic>>,
}

impl Standing {
    /// A reason for waiting changes with no signal.
    pub fn again_in(&self) -> Option<Duration> {
        match (&self.phase, &self.run) {
            (Phase::AwaitingRestart(left), _) => Some(*left),
            (Phase::Delayed(_), _) => Some(Duration::from_secs(5)),
            (_, Some((app, _))) if matches!(app.state, AppState::Queued | AppState::Starting) => {
                Some(Duration::from_secs(5))
            }
            _ => None,
        }
    }
}

/// Does what is due, and says where the object stands then.
pub async fn advance(object: &Object<'_>, wanted: &Wanted<'_>) -> ApiResult<Standing> {
    let runs = Runs { object, wanted };
    let (mut number, mut latest) = (wanted.mark.number, runs.find(wanted.mark.number).await?);
    // A manager may have stopped between a submission and the status that tells of it.
    while let Some(later) = runs.find(number + 1).await? {
        (number, latest) = (number + 1, Some(later));
    }
    let Some((id, declared)) = latest else {
        if number > 0 && wanted.mark.revision == wanted.revision && !wanted.was_held {
            return Ok(runs.without_run(number, Phase::Refused("the manager no longer has its application".into())));
        }
        return runs.start(number, 1).await;
    };
    let standing = runs.standing(number, id, &declared).await?;
    let Some((app, _)) = &standing.run else { return Ok(standing) };
    let is_current = declared.revision == wanted.revision;
    let phase = if !app.state.is_final() {
        match wanted.is_suspended {
            true => runs.cancel(id, Phase::Suspending).await?,
            // What was cancelled for an edit or a suspension that has been taken back still has to end.
            false if is_current && wanted.was_held && number == wanted.mark.number => Phase::Replacing,
            false if is_current => Phase::Mirrored,
            false => match runs.prepare(number + 1, 1).await {
                Ok(_) => runs.cancel(id, Phase::Replacing).await?,
                Err(error) => Phase::EditRefused(runs.describe(&error)),
            },
        }
    } else if !is_current
        || app.state == AppState::Cancelled && (wanted.was_held && number == wanted.mark.number || wanted.is_suspended)
    {
        let mut next = runs.start(number, 1).await?;
        if let Phase::Refused(why) = &mut next.phase {
            *why = format!("{why}; its last run was {id}, which has ended as {}", app.state);
        }
        return Ok(next);
    } else {
        let ended = Timestamp::now().duration_since(app.ended_at.unwrap_or_default()).try_into().unwrap_or_default();
        match (wanted.restart)(app.state, declared.attempt).map(|pause| pause.saturating_sub(ended)) {
            None => Phase::Mirrored,
            Some(left) if left.is_zero() || wanted.is_suspended => {
                return runs.start(number, declared.attempt + 1).await;
            }
            Some(left) => Phase::AwaitingRestart(left),
        }
    };
    Ok(Standing { phase, ..standing })
}

struct Runs<'a> {
    object: &'a Object<'a>,
    wanted: &'a Wanted<'a>,
}

impl Runs<'_> {
    fn submitter(&self) -> Result<Submitter, SpecError> {
        Submitter::objects_in(self.object.watched.namespace(), &self.object.watched.services.config())
    }

    fn key(&self, number: u32) -> String {
        format!("{}/{number}", key(&self.object.found))
    }

    async fn find(&self, number: u32) -> ApiResult<Option<(AppId, Declaration)>> {
        let found = self.object.watched.services.control.find(self.object.watched.owner(), self.key(number)).await?;
        Ok(found.and_then(|(id, submission)| Some((id, submission.origin.object.clone()?))))
    }

    async fn standing(&self, number: u32, id: AppId, declared: &Declaration) -> ApiResult<Standing> {
        let control = &self.object.watched.services.control;
        let (listener, app) = (control.listen(Topic::App(id)), control.application(id).await?);
        let (mark, listener) =
            (Mark { number, revision: declared.revision.clone() }, Some(listener).filter(|_| !app.state.is_final()));
        Ok(Standing { mark, phase: Phase::Mirrored, run: Some((app, declared.attempt)), listener })
    }

    fn without_run(&self, number: u32, phase: Phase) -> Standing {
        Standing { mark: Mark { number, revision: self.wanted.revision.clone() }, phase, run: None, listener: None }
    }

    async fn cancel(&self, id: AppId, phase: Phase) -> ApiResult<Phase> {
        let watched = &self.object.watched;
        Ok(watched.services.control.change(Command::Cancel(id, watched.owner())).await.map(|()| phase)?)
    }

    async fn prepare(&self, number: u32, attempt: u32) -> ApiResult<(Submission, Vec<String>)> {
        let (services, revision) = (&self.object.watched.services, self.wanted.revision.clone());
        let Plan { spec, pods, mut warnings } = (self.wanted.plan)(&Mark { number, revision })?;
        let mut submission = submit::prepare(services, &self.submitter()?, spec, pods, None).await?;
        submission.origin.object = Some(self.object.declaration(&self.wanted.revision, attempt));
        submission.idempotency_key = Some(self.key(number));
        services.control.check(&submission).await?;
        let unused = submission.spec.conf.keys().filter(|name| name.starts_with("spark.kubernetes."));
        warnings.extend(unused.map(|name| format!("the setting {name} has no effect here")));
        Ok((submission, warnings))
    }

    /// Starts the run after that `number`, unless the object is suspended.
    async fn start(&self, number: u32, attempt: u32) -> ApiResult<Standing> {
        if self.wanted.is_suspended {
            return Ok(self.without_run(number, Phase::Suspended));
        }
        let submitted = async {
            let (submission, warnings) = self.prepare(number + 1, attempt).await?;
            Ok::<_, ApiError>((self.object.watched.services.control.submit(submission).await?.id, warnings))
        };
        match submitted.await {
            Ok((id, warnings)) => {
                for warning in warnings.iter().filter(|_| attempt == 1) {
                    self.object.announce(News::new(true, "NoEffect", warning)).await;
                }
                self.standing(number + 1, id, &self.object.declaration(&self.wanted.revision, attempt)).await
            }
            Err(error) if error.may_pass() => Ok(self.without_run(number, Phase::Delayed(error.to_string()))),
            Err(error) => Ok(self.without_run(number, Phase::Refused(self.describe(&error)))),
        }
    }

    fn describe(&self, error: &ApiError) -> String {
        error.renamed(self.wanted.locate).to_string()
    }
}
