//! Which Spark a container uses, and which release that is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use stokehold_protocol::spark::Release;

use super::Setup;

pub struct Installation {
    pub home: PathBuf,
    /// The `bin` folder of the Python environment, if this Spark was installed into one together with `stoke`.
    environment: Option<PathBuf>,
}

impl Installation {
    /// `SPARK_HOME`, or else the `pyspark` that pip has installed beside this program.
    pub fn find(setup: &Setup) -> Option<Self> {
        Self::choose(setup.variable("SPARK_HOME").map(PathBuf::from), &std::env::current_exe().unwrap_or_default())
    }

    fn choose(named: Option<PathBuf>, stoke: &Path) -> Option<Self> {
        let bin = stoke.parent();
        let installed = bin.and_then(Path::parent).and_then(pyspark_under);
        let home = named.or(installed.clone())?;
        let is_installed = installed.is_some_and(|installed| installed.canonicalize().ok() == home.canonicalize().ok());
        // `pip install --user` has no Python of its own.
        let environment = bin.filter(|bin| is_installed && bin.join("python3").exists()).map(Path::to_owned);
        Some(Self { home, environment })
    }

    /// The same, for a driver, which cannot start without it.
    pub fn require(setup: &Setup) -> anyhow::Result<Self> {
        let node = &setup.spec.node;
        let spark = Self::find(setup).ok_or_else(|| match setup.in_pod {
            true => anyhow!("its image sets no SPARK_HOME; give an --image that holds Spark"),
            false => anyhow!(
                "Spark is not installed on {node}: set SPARK_HOME for its agent, or with --env, or install pyspark \
                 into the Python environment that holds stoke"
            ),
        })?;
        let home = spark.home.display();
        ensure!(spark.spark_submit().exists(), "SPARK_HOME is {home} on {node}, which has no bin/spark-submit");
        if let Some(release) = spark.release().filter(|release| !release.is_supported()) {
            let place = if setup.in_pod { "its image".to_owned() } else { node.to_string() };
            anyhow::bail!("{home} on {place} holds Spark {release}, and Stokehold runs {}", Release::SUPPORTED);
        }
        Ok(spark)
    }

    pub fn spark_submit(&self) -> PathBuf {
        self.home.join("bin/spark-submit")
    }

    /// By the name of a jar such as `spark-core_2.12-3.5.1.jar`. If there is none, the adapter checks the release.
    pub fn release(&self) -> Option<Release> {
        children(&self.home.join("jars")).find_map(|jar| {
            let (_scala, version) = jar.file_name()?.to_str()?.strip_prefix("spark-core_")?.split_once('-')?;
            Release::of(version)
        })
    }

    /// Activates the Python environment, if there is one. Each container does that for itself, so that the
    /// environment may lie in another folder on each node.
    pub fn variables(&self, setup: &Setup) -> anyhow::Result<Vec<(&'static str, OsString)>> {
        let mut variables = vec![("SPARK_HOME", self.home.clone().into())];
        if let Some(bin) = &self.environment {
            let rest = setup.variable("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
            let path = std::env::join_paths(std::iter::once(bin.clone()).chain(std::env::split_paths(&rest)));
            variables.push(("PATH", path.with_context(|| format!("cannot put {} on PATH", bin.display()))?));
        }
        Ok(variables)
    }
}

/// Where pip puts `pyspark` when it puts programs into `prefix/bin`. Of several Pythons, the newest counts.
fn pyspark_under(prefix: &Path) -> Option<PathBuf> {
    let pythons = ["lib64", "lib"].into_iter().flat_map(|lib| children(&prefix.join(lib)));
    let pythons = pythons.filter_map(|python| {
        let minor =
            python.file_name()?.to_str()?.strip_prefix("python3.")?.trim_end_matches('t').parse::<u32>().ok()?;
        let mut homes = ["site-packages/pyspark", "dist-packages/pyspark"].into_iter().map(|home| python.join(home));
        Some((minor, homes.find(|home| home.join("bin/spark-submit").exists())?))
    });
    pythons.max_by_key(|(minor, _)| *minor).map(|(_, home)| home)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(files: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        folder
    }

    #[test]
    fn the_pyspark_beside_stoke_is_used_with_its_python_unless_another_spark_is_named() {
        let prefix = folder_with(&[
            "bin/python3",
            "lib/python3.9/site-packages/pyspark/bin/spark-submit",
            "lib/python3.12/site-packages/pyspark/bin/spark-submit",
            "lib/python3.13/site-packages/pyspark/client_only.py",
        ]);
        let (bin, own) = (prefix.path().join("bin"), prefix.path().join("lib/python3.12/site-packages/pyspark"));
        let choose = |named| Installation::choose(named, &bin.join("stoke")).map(|it| (it.home, it.environment));
        assert_eq!(choose(None), Some((own.clone(), Some(bin.clone()))));
        assert_eq!(choose(Some(own.clone())), Some((own.clone(), Some(bin.clone()))));
        assert_eq!(choose(Some("/opt/spark".into())), Some(("/opt/spark".into(), None)));
        std::fs::remove_file(bin.join("python3")).unwrap();
        assert_eq!(choose(None), Some((own, None)));
        assert!(Installation::choose(None, &bin.join("elsewhere/stoke")).is_none());
    }

    #[test]
    fn the_release_is_in_the_name_of_the_core_jar() {
        for (jar, release) in [
            ("jars/spark-core_2.12-3.5.1-amzn-0.jar", Some("3.5")),
            ("jars/spark-core_2.13-4.10.0.jar", Some("4.10")),
            ("jars/spark-sql_2.13-4.0.0.jar", None),
        ] {
            let home = folder_with(&[jar]);
            let found = Installation { home: home.path().to_owned(), environment: None }.release();
            assert_eq!(found.map(|release| release.to_string()).as_deref(), release);
        }
    }
}
