//! Checks a spec against its program, before anything is queued.

use stokehold_protocol::{ProgramFormat, Runtime, Spec, SpecError};

use crate::cluster::Submission;

pub fn prepare(
    mut spec: Spec,
    format: ProgramFormat,
    idempotency_key: Option<String>,
) -> Result<Submission, SpecError> {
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
