//! Turning a command line into a spec, and uploading its files.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use stokehold_folders::program_format;
use stokehold_protocol::{
    AppId, Client, ClientError, Digest, FileSpec, FileUrl, OsText, Platform, ProgramFormat, Runtime, Spec,
    WHOLE_NAMESPACE, random_token,
};

use crate::args::SubmitArgs;
use crate::connection::patiently;
use crate::document;

pub async fn submit(args: SubmitArgs) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let spec = Package::from_args(&args)?.upload(&client).await?;
    Ok(writeln!(std::io::stdout(), "{}", send(&client, &spec).await?)?)
}

/// A spec, and the local files that it still needs.
pub struct Package {
    pub spec: Spec,
    program: Option<(PathBuf, ProgramFormat)>,
    files: Vec<(String, PathBuf)>,
}

impl Package {
    /// Finds every fault that needs no cluster to be found.
    pub fn from_args(args: &SubmitArgs) -> anyhow::Result<Self> {
        let mut spec: Spec = args.spec.as_deref().map(document::read).transpose()?.unwrap_or_default();
        override_spec(&mut spec, args)?;
        let path = match args.example {
            Some(example) => {
                spec.name.get_or_insert_with(|| example.name.to_owned());
                spec.args.splice(..0, ["example", example.name, "--"].map(OsText::from));
                Some(std::env::current_exe()?)
            }
            None => args.program.clone(),
        };
        let program = match path {
            Some(path) if let Some(url) = url_of(&path)? => {
                (spec.artifact, spec.url) = (None, Some(url));
                None
            }
            Some(path) => {
                spec.url = None;
                spec.file_name.get_or_insert(name_of_file(&path)?);
                let format = program_format(&path).with_context(|| cannot_read(&path))?;
                Some((path, format))
            }
            None => None,
        };
        ensure!(
            program.is_some() || spec.artifact.is_some() || spec.url.is_some(),
            "give a program, an --example, or a spec with an artifact or a url"
        );
        let mut files = Vec::new();
        for path in &args.file {
            match url_of(path)? {
                Some(url) => spec.files.push(FileSpec::of_url(url)),
                None => files.push((name_of_file(path)?, path.clone())),
            }
        }
        spec.validate()?;
        Ok(Self { spec, program, files })
    }

    pub fn runtime(&self) -> Runtime {
        self.spec.runtime_for(self.program.as_ref().map_or(&ProgramFormat::Unseen, |(_, format)| format))
    }

    /// The program, if all containers on this machine can share one file of it. Linux lets nobody write to a binary
    /// while it runs. One with files is left out, since it may look for those beside itself.
    pub fn lone_binary(&self) -> Option<&Path> {
        let (path, ProgramFormat::Binary(platform)) = self.program.as_ref()? else { return None };
        let is_alone = self.files.is_empty() && self.spec.files.is_empty() && self.runtime() == Runtime::Native;
        let can_run = *platform == Platform::current() && path.ends_with(self.spec.program_name());
        (cfg!(target_os = "linux") && is_alone && can_run).then_some(path)
    }

    /// Names the program by a URL, so that it is not uploaded.
    pub fn run_from(&mut self, url: FileUrl) {
        (self.program, self.spec.artifact, self.spec.url) = (None, None, Some(url));
    }

    /// Uploads the files, unless the token is wrong or no node could run the program.
    pub async fn upload(self, client: &Client) -> anyhow::Result<Spec> {
        let Self { mut spec, program, files } = self;
        let nodes = patiently(|| client.nodes(None)).await?;
        if let Some((path, format)) = program {
            if let (ProgramFormat::Binary(platform), None) = (format, &nodes.next) {
                let real = nodes.items.iter().filter(|node| node.name.as_str() != WHOLE_NAMESPACE);
                let fits = platform.check_runs_on(real.map(|node| &node.platform));
                fits.map_err(|problem| anyhow::anyhow!("{}: {problem}", path.display()))?;
            }
            spec.artifact = Some(upload(client, &path).await?);
        }
        for (name, path) in files {
            spec.files.push(FileSpec::of_artifact(&name, upload(client, &path).await?));
        }
        Ok(spec)
    }
}

/// Submits a spec once, however often it has to be sent.
pub async fn send(client: &Client, spec: &Spec) -> anyhow::Result<AppId> {
    let key = random_token();
    Ok(patiently(|| client.submit(spec, &key)).await?.id)
}

async fn upload(client: &Client, path: &Path) -> anyhow::Result<Digest> {
    let once = async || match tokio::fs::File::open(path).await {
        Ok(file) => client.upload(file).await,
        Err(error) => Err(ClientError::Setup(error.to_string())),
    };
    Ok(patiently(once).await.with_context(|| format!("cannot upload {}", path.display()))?.id)
}

fn url_of(path: &Path) -> anyhow::Result<Option<FileUrl>> {
    Ok(path.to_str().filter(|text| text.contains("://") && !path.exists()).map(str::parse).transpose()?)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn name_of_file(path: &Path) -> anyhow::Result<String> {
    ensure!(path.metadata().with_context(|| cannot_read(path))?.is_file(), "{} is not a file", path.display());
    let name = path.file_name().and_then(OsStr::to_str);
    Ok(name.with_context(|| format!("the name of {} is not UTF-8", path.display()))?.to_owned())
}

fn override_spec(spec: &mut Spec, args: &SubmitArgs) -> anyhow::Result<()> {
    fn set<T: Clone>(field: &mut Option<T>, flag: &Option<T>) {
        *field = flag.clone().or(field.take());
    }
    set(&mut spec.name, &args.name);
    set(&mut spec.queue, &args.queue);
    set(&mut spec.priority, &args.priority);
    set(&mut spec.executor.cpu, &args.executor_cpu);
    set(&mut spec.executor.memory, &args.executor_memory);
    set(&mut spec.executor.disk, &args.executor_disk);
    set(&mut spec.driver.disk, &args.driver_disk);
    set(&mut spec.driver.cpu, &args.driver_cpu);
    set(&mut spec.driver.memory, &args.driver_memory);
    set(&mut spec.runtime, &args.runtime);
    set(&mut spec.main_class, &args.main_class);
    set(&mut spec.image, &args.image);
    set(&mut spec.max_attempts, &args.max_attempts);
    set(&mut spec.rerun_if_lost, &args.rerun_if_lost.then_some(true));
    set(&mut spec.webhook, &args.webhook);
    set(&mut spec.timeout, &args.timeout);
    spec.executors = args.executors.unwrap_or(spec.executors);
    spec.labels.extend(args.label.iter().cloned());
    spec.conf.extend(args.conf.iter().cloned());
    for setting in &args.env {
        let (name, value) = variable(setting)?;
        spec.env.insert(name, value.into());
    }
    if !args.args.is_empty() {
        spec.args = args.args.iter().cloned().map(OsText::from).collect();
    }
    Ok(())
}

fn variable(setting: &OsStr) -> anyhow::Result<(String, OsString)> {
    let mut parts = setting.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = str::from_utf8(parts.next().unwrap_or_default()).context("--env: a variable's name must be UTF-8")?;
    let value = parts.next().map(|value| OsStr::from_bytes(value).to_owned()).or_else(|| std::env::var_os(name));
    Ok((name.to_owned(), value.with_context(|| format!("--env {name}: it has no =VALUE and is not set here"))?))
}
