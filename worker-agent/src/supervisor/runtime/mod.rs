//! From a launch spec to a command line. It is made here because only the container knows its folders and its Java.

mod exception;
mod installation;
mod jar;
mod spark;
mod user;

use std::ffi::OsString;
use std::path::PathBuf;

use stokehold_protocol::quoting::Secrets;
use stokehold_protocol::{ContainerEnv, Exit, LaunchSpec, Role, Runtime};

use super::output::Tails;

/// What to start.
pub struct Invocation {
    pub words: Vec<OsString>,
    /// Variables on top of the spec's.
    pub env: Vec<(&'static str, OsString)>,
}

/// A container whose files are in place.
pub struct Setup<'a> {
    pub spec: &'a LaunchSpec,
    pub env: ContainerEnv,
    pub in_pod: bool,
}

impl Setup<'_> {
    pub fn invocation(&self) -> anyhow::Result<Invocation> {
        let words = self.spec.command.iter().enumerate().map(|(at, word)| match self.spec.file_args.contains(&at) {
            true => self.env.files.join(word.as_ref()).into_os_string(),
            false => OsString::from(word),
        });
        let words = words.collect();
        let mut invocation = match &self.spec.jvm {
            Some(jvm) if jvm.runtime == Runtime::Jar => jar::invocation(self, jvm, words)?,
            Some(jvm) if self.spec.role == Role::Driver => spark::driver(self, jvm, words)?,
            Some(_) => spark::executor(self, words)?,
            None => return Ok(Invocation { words, env: Vec::new() }),
        };
        invocation.env.extend(self.utf8_locale());
        Ok(invocation)
    }

    /// A JVM reads its arguments, its variables and the names of files in the locale's encoding, which by default is
    /// ASCII. A locale that names any other is somebody's choice.
    fn utf8_locale(&self) -> Option<(&'static str, OsString)> {
        let deciding = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| Some((name, self.variable(name)?)));
        let (name, locale) = deciding.unwrap_or(("LANG", "C".into()));
        (locale == "C" || locale == "POSIX").then(|| (name, "C.UTF-8".into()))
    }

    /// Adds a failed program's last words to its exit.
    pub fn explain(&self, exit: Exit, tails: &Tails) -> Exit {
        let secrets = self.secrets();
        let [stdout, stderr] = [&tails.stdout, &tails.stderr].map(|tail| secrets.mask(tail));
        let tails = Tails { stdout, stderr };
        let Some(jvm) = &self.spec.jvm else { return Exit { last_lines: tails.last_lines(), ..exit } };
        // PySpark sends Python's standard error to the JVM's standard output.
        let exception = exception::java(&tails.stderr).or_else(|| exception::python(&tails.stdout));
        let last_lines = exception.filter(|_| exit.code == Some(1)).unwrap_or_else(|| tails.last_lines());
        let advice = jar::advice(&last_lines).filter(|_| jvm.runtime == Runtime::Jar);
        let message = advice.map_or(exit.message.clone(), |advice| format!("{}: {advice}", exit.message));
        Exit { message, last_lines, ..exit }
    }

    fn secrets(&self) -> Secrets {
        let none = Default::default();
        let mut secrets = Secrets::among(&self.spec.env, self.spec.jvm.as_ref().map_or(&none, |jvm| &jvm.conf));
        // A native program's settings are in this variable.
        let conf = self.spec.env.get("STOKE_CONF").and_then(|conf| serde_json::from_slice(conf.as_bytes()).ok());
        conf.unwrap_or(none).iter().for_each(|(name, value)| secrets.look_at(name, value));
        [&self.spec.token, &self.spec.secret].into_iter().for_each(|own| secrets.add(own));
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            match self.spec.secret_variables.iter().any(|secret| *secret == name) {
                true => secrets.add(&value),
                false => secrets.look_at(&name, &value),
            }
        }
        secrets
    }

    /// A variable as the program will see it.
    fn variable(&self, name: &str) -> Option<OsString> {
        self.spec.env.get(name).map(OsString::from).or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        (self.spec.files.contains_key(name) || self.spec.urls.contains_key(name)).then(|| self.env.files.join(name))
    }
}
