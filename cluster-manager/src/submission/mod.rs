//! Checks a spec against its program, before anything is queued.

mod leave;

use stokehold_manager_core::{DEFAULT_QUEUE, Origin, PodTemplates, QueueConfig, Submission};
use stokehold_protocol::{AppId, ProgramFormat, Role, Runtime, Spec, SpecError, Token, TokenRole, spark};

use crate::config::Config;
use crate::kubernetes::starting_room;
use crate::tokens::Identity;
use leave::Leave;

/// On whose behalf an application is submitted.
#[derive(Clone)]
pub struct Submitter {
    pub user: Identity,
    author: Author,
}

/// Who wrote the spec.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    /// Of an object in Kubernetes, who has a say in its namespace.
    OfObject,
    /// Of the settings, who needs no leave from a queue.
    Operator,
}

impl From<Identity> for Submitter {
    fn from(user: Identity) -> Self {
        Self { user, author: Author::User }
    }
}

impl Submitter {
    /// The objects of a namespace, if the settings have it watched. They are a user of its queue.
    pub fn objects_in(namespace: &str, config: &Config) -> Result<Self, SpecError> {
        let usual = config.defaults.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
        let queue = config.kubernetes.as_ref().and_then(|settings| settings.queue_of(namespace, usual));
        let queue =
            queue.ok_or_else(|| SpecError::new("queue", format!("the namespace {namespace} has none any more")))?;
        let token = Token::new(owner_in(namespace), TokenRole::User, Default::default());
        Ok(Self { user: Token { queues: vec![queue.to_owned()], ..token }.into(), author: Author::OfObject })
    }

    /// For a spec that comes wholly from the settings.
    pub fn by_settings(user: Identity) -> Self {
        Self { user, author: Author::Operator }
    }

    /// The queue of this name, if it may be used at that priority. The state machine refuses one that does not exist.
    pub fn queue(&self, name: &str, priority: Option<i32>, config: &Config) -> Result<QueueConfig, SpecError> {
        if !self.user.may_submit(name) {
            let who = match &self.user.token.subject {
                _ if self.author == Author::OfObject => "this namespace".to_owned(),
                Some(_) => self.user.name().to_owned(),
                None => format!("the token {}", self.user.name()),
            };
            let problem = match &self.user.rights.submit[..] {
                [] => format!("{who} may not submit to any queue"),
                queues => format!("{who} may submit only to: {}", queues.join(", ")),
            };
            return Err(SpecError::new("queue", problem));
        }
        let queue = config.root().find(name).unwrap_or_default();
        if let Some(most) = queue
            .max_priority
            .filter(|most| priority > Some(*most) && !self.user.is_admin() && self.author != Author::Operator)
        {
            return Err(SpecError::new(
                "priority",
                format!("is above {most}, which is the maxPriority of queue {name}"),
            ));
        }
        Ok(queue)
    }
}

/// Whose a namespace's objects are.
pub fn owner_in(namespace: &str) -> String {
    format!("{namespace}@kubernetes")
}

/// An ended application's submission once more, if its queue's rules still allow it. It keeps its owner and its due time.
pub fn again(config: &Config, id: AppId, earlier: &Submission, by: &Submitter) -> Result<Submission, SpecError> {
    let name = earlier.spec.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
    // What the defaults give needs no leave, now as then.
    let usual = config.root().find(name).and_then(|queue| queue.defaults.priority);
    let queue = by.queue(name, earlier.spec.priority.filter(|priority| Some(*priority) != usual), config)?;
    let is_declared = earlier.namespace.as_deref().is_some_and(|namespace| earlier.owner == owner_in(namespace));
    let leave = Leave::new(config, name, &queue, is_declared);
    if leave.namespace != earlier.namespace {
        return Err(SpecError::new(
            "queue",
            format!("the pods of {name} run in another namespace now; submit it anew"),
        ));
    }
    let mut own = earlier.spec.clone();
    own.volumes.retain(|volume| !queue.defaults.volumes.contains(volume));
    own.secret_env.retain(|entry| !queue.defaults.secret_env.contains(entry));
    own.service_account.take_if(|account| Some(&*account) == queue.defaults.service_account.as_ref());
    leave.check(&own, earlier.pods.as_deref())?;
    own.webhook.iter().try_for_each(|url| config.webhook(url).map(drop))?;
    let origin = Origin {
        rerun_of: Some(id),
        rerun_by: Some(by.user.name().to_owned()),
        object: None,
        ..earlier.origin.clone()
    };
    let pods = earlier.pods.clone().map(|pods| PodTemplates { driver_name: None, ..*pods }.into());
    Ok(Submission { origin, pods, idempotency_key: None, ..earlier.clone() })
}

pub fn prepare(
    config: &Config,
    mut spec: Spec,
    mut pods: Option<PodTemplates>,
    format: ProgramFormat,
    submitter: &Submitter,
) -> Result<Submission, SpecError> {
    let owner = &submitter.user;
    if spec.runtime_for(&format) == Runtime::Spark {
        // Its settings may name the queue.
        spark::adopt(&mut spec)?;
    }
    let name = spec.queue.clone().unwrap_or_else(|| default_queue(config, owner));
    let queue = submitter.queue(&name, spec.priority, config)?;
    let mut defaults = queue.defaults.clone();
    spec.runtime = spec.runtime.or(defaults.runtime);
    let runtime = spec.runtime_for(&format);
    if runtime == Runtime::Spark {
        // Those sizes are limits for other programs, and would make poor heaps.
        (defaults.driver.memory, defaults.executor.memory) = (None, None);
        spark::adopt(&mut defaults)?;
        spark::adopt(&mut spec)?;
    }
    // What the defaults name is the operator's own choice, so only the application's own fields need the queue's leave.
    let leave = Leave::new(config, &name, &queue, submitter.author == Author::OfObject);
    if submitter.author != Author::Operator {
        leave.check(&spec, pods.as_ref())?;
    }
    let namespace = leave.namespace;
    let mut spec = Spec { queue: Some(name), ..spec.or(&defaults) };
    spec.validate()?;
    spec.webhook.iter().try_for_each(|url| config.webhook(url).map(drop))?;
    let platform = match (runtime, format) {
        (Runtime::Native, _) if spec.main_class.is_some() => {
            return Err(SpecError::new("mainClass", "needs the runtime jar or spark"));
        }
        (Runtime::Native, ProgramFormat::Binary(platform)) => Some(platform),
        (Runtime::Native, ProgramFormat::Portable | ProgramFormat::Unseen) | (Runtime::Jar, _) => None,
        (Runtime::Native, ProgramFormat::Unrunnable(why)) => {
            return Err(SpecError::new("file", format!("{:?} {why}", spec.program_name())));
        }
        (Runtime::Spark, ProgramFormat::Binary(_)) => {
            return Err(SpecError::new("runtime", "spark takes a jar or a .py file, and this is a binary"));
        }
        (Runtime::Spark, _) => {
            spark::settle(&mut spec)?;
            None
        }
    };
    spec.runtime = Some(runtime);
    pods.iter_mut().try_for_each(|pods| book_the_most(pods, &spec))?;
    Ok(Submission {
        spec,
        platform,
        owner: owner.name().to_owned(),
        namespace,
        pods: pods.map(Box::new),
        ..Submission::default()
    })
}

/// A pod counts against its queue with the most that it can take: its memory limit, or an init container's request.
fn book_the_most(pods: &mut PodTemplates, spec: &Spec) -> Result<(), SpecError> {
    for (role, pod, size, padding) in [
        (Role::Driver, &pods.driver, spec.driver_resources(), &mut pods.padding.driver),
        (Role::Executor, &pods.executor, spec.executor_resources(), &mut pods.padding.executor),
    ] {
        let limit = pod["containers"][0]["resources"]["limits"]["memory"].as_str().and_then(|it| it.parse().ok());
        let below = || format!("is below the {} of its heap and overhead", size.memory);
        let beyond = limit.unwrap_or(size.memory.0).checked_sub(size.memory.0);
        let beyond = beyond.ok_or_else(|| SpecError::new(format!("{role}.memoryLimit"), below()))?;
        padding.memory.0 = padding.memory.0.saturating_add(beyond);
        let starting = starting_room(&serde_json::from_value(pod.clone()).unwrap_or_default());
        *padding = padding.clone().each_max(&(starting - &size));
    }
    Ok(())
}

/// The cluster's default, or for a user who may not use that, the first of their own.
pub fn default_queue(config: &Config, owner: &Identity) -> String {
    let name = config.defaults.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
    if owner.may_submit(name) {
        return name.to_owned();
    }
    let mut queues = config.root().policies().unwrap_or_default().into_iter();
    queues
        .find(|(name, policy)| policy.open && owner.may_submit(name))
        .map_or_else(|| name.to_owned(), |(name, _)| name)
}
