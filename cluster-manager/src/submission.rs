//! Checks a spec against its program, before anything is queued.

use stokehold_protocol::{ProgramFormat, Runtime, Spec, SpecError};

use crate::Config;
use crate::cluster::{DEFAULT_QUEUE, Submission};

pub fn prepare(
    config: &Config,
    spec: Spec,
    format: ProgramFormat,
    idempotency_key: Option<String>,
) -> Result<Submission, SpecError> {
    // What the defaults name is the operator's own choice, so only the application's own fields need the queue's leave.
    let queue = spec.queue.as_ref().or(config.defaults.queue.as_ref()).map_or(DEFAULT_QUEUE, String::as_str);
    if config.kubernetes.is_some() {
        config.queues.get(queue).cloned().unwrap_or_default().permits(queue, &spec)?;
    } else if !spec.volumes.is_empty() || !spec.secret_env.is_empty() {
        let field = if spec.volumes.is_empty() { "secretEnv" } else { "volumes" };
        return Err(SpecError::new(field, "needs Kubernetes, and this manager runs plain processes"));
    }
    let mut spec = spec.or(&config.defaults);
    spec.validate()?;
    let runtime = spec.runtime_for(&format);
    let platform = match (runtime, format) {
        (Runtime::Native, _) if spec.main_class.is_some() => {
            return Err(SpecError::new("mainClass", "needs the runtime jar"));
        }
        (Runtime::Native, ProgramFormat::Binary(platform)) => Some(platform),
        (Runtime::Native, ProgramFormat::Portable) | (Runtime::Jar, _) => None,
        (Runtime::Native, ProgramFormat::Unrunnable(why)) => {
            return Err(SpecError::new("file", format!("{:?} {why}", spec.program_name())));
        }
        (Runtime::Spark, _) => {
            let problem = "this manager cannot run Spark applications; a plain Python script needs a #! line and LF \
                           line ends";
            return Err(SpecError::new("runtime", problem));
        }
    };
    spec.runtime = Some(runtime);
    Ok(Submission { spec, platform, idempotency_key })
}
