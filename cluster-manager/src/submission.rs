//! Checks a spec against its program, before anything is queued.

use stokehold_protocol::{ProgramFormat, Runtime, Spec, SpecError, Token, TokenRole, spark};

use crate::config::Config;
use stokehold_manager_core::{DEFAULT_QUEUE, Submission};

pub fn prepare(
    config: &Config,
    mut spec: Spec,
    format: ProgramFormat,
    owner: &Token,
    idempotency_key: Option<String>,
) -> Result<Submission, SpecError> {
    if spec.runtime_for(&format) == Runtime::Spark {
        // Its settings may name the queue.
        spark::adopt(&mut spec)?;
    }
    let name = spec.queue.clone().unwrap_or_else(|| default_queue(config, owner));
    if !may_use(owner, &name) {
        let problem = format!("the token {} may submit only to: {}", owner.name, owner.queues.join(", "));
        return Err(SpecError::new("queue", problem));
    }
    // The state machine refuses a queue that does not exist.
    let queue = config.root().find(&name).unwrap_or_default();
    if let Some(most) = queue.max_priority.filter(|most| spec.priority > Some(*most) && owner.role != TokenRole::Admin)
    {
        return Err(SpecError::new("priority", format!("is above {most}, which is the maxPriority of queue {name}")));
    }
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
    if let Some(kubernetes) = &config.kubernetes {
        if let Some(at) = spec.volumes.iter().position(|volume| volume.config_map.as_ref() == Some(&kubernetes.release))
        {
            return Err(SpecError::new(format!("volumes[{at}].configMap"), "holds the manager's own settings"));
        }
        queue.permits(&name, &spec)?;
    } else if !spec.volumes.is_empty() || !spec.secret_env.is_empty() {
        let field = if spec.volumes.is_empty() { "secretEnv" } else { "volumes" };
        return Err(SpecError::new(field, "needs Kubernetes, and this manager runs plain processes"));
    }
    let mut spec = Spec { queue: Some(name), ..spec.or(&defaults) };
    spec.validate()?;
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
    Ok(Submission { spec, platform, owner: owner.name.clone(), idempotency_key, external: false })
}

/// The cluster's default, or for a user who may not use that, the first of their own.
fn default_queue(config: &Config, owner: &Token) -> String {
    let name = config.defaults.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
    if may_use(owner, name) {
        return name.to_owned();
    }
    let mut queues = config.root().policies().unwrap_or_default().into_iter();
    queues.find(|(name, policy)| policy.open && may_use(owner, name)).map_or_else(|| name.to_owned(), |(name, _)| name)
}

fn may_use(token: &Token, queue: &str) -> bool {
    let covers = |own: &String| queue.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    token.role == TokenRole::Admin || token.queues.iter().any(covers)
}
