//! The jar that lets Spark's driver use this manager. Each Spark application gets it as one of its files.

use std::path::PathBuf;

use stokehold_protocol::{FileSpec, SpecError, spark};

use crate::store::{Artifacts, Part, StoreResult};

const VARIABLE: &str = "STOKE_SPARK_ADAPTER";

/// Read for every submission, so that it can be installed or replaced without a restart.
pub async fn read() -> Result<Vec<u8>, SpecError> {
    let beside = || std::env::current_exe().unwrap_or_default().with_file_name(spark::ADAPTER);
    let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map_or_else(beside, PathBuf::from);
    tokio::fs::read(&path).await.map_err(|error| {
        let problem = format!(
            "spark needs the Spark adapter, and the manager cannot read {}: {error}. Build it with `mvn -f \
             spark-adapter package`, and put it there or name it in the manager's {VARIABLE}. A plain Python script \
             needs no Spark, but a #! line and LF line ends",
            path.display()
        );
        SpecError::new("runtime", problem)
    })
}

pub async fn store(jar: &[u8], artifacts: &Part<dyn Artifacts>) -> StoreResult<FileSpec> {
    let mut incoming = artifacts.call(|artifacts| artifacts.receive()).await?;
    incoming.write(jar).await?;
    let received = incoming.finish().await?;
    let artifact = artifacts.call(|artifacts| artifacts.keep(received)).await?;
    Ok(FileSpec::of_artifact(spark::ADAPTER, artifact.id))
}
