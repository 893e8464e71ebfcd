//! `stoke run`: an application that behaves like a local program.

use std::process::ExitCode;

use stokehold_protocol::history::Job;
use stokehold_protocol::{AppId, AppState, Application, Backoff, Client, LogQuery, Role, Stream};
use tokio::sync::watch;

use crate::args::SubmitArgs;
use crate::follow::{copy_log, exit_code, report_failure, until_end};
use crate::inspect::printable;
use crate::interrupts::Interrupts;
use crate::submit::{Package, send};
use crate::{progress, throwaway};

pub async fn run(args: SubmitArgs) -> anyhow::Result<ExitCode> {
    let mut interrupts = Interrupts::listen()?;
    stokehold_agent::hide_secrets();
    let mut package = Package::from_args(&args)?;
    if args.connection.url().is_some() {
        return run_on(&args.connection.client()?, package, &mut interrupts).await;
    }
    anyhow::ensure!(!args.connection.has_token_file(), "--token-file needs a manager: set STOKE_URL or give --url");
    if let Some(image) = &package.spec.image {
        notice!("the image {image} is not used: a throw-away cluster runs plain processes");
    }
    let (mut cluster, token) = throwaway::start(&mut package)?;
    let work = async {
        let client = throwaway::connect(&mut cluster, &token, &mut package).await?;
        tokio::select! {
            result = run_on(&client, package, &mut interrupts) => result,
            () = cluster.ended() => Err(anyhow::anyhow!("the throw-away cluster's manager died")),
        }
    };
    let result = work.await;
    cluster.let_go();
    cluster.ended().await;
    result
}

async fn run_on(client: &Client, package: Package, interrupts: &mut Interrupts) -> anyhow::Result<ExitCode> {
    let spec = tokio::select! {
        spec = package.upload(client) => spec?,
        code = interrupts.next() => return Ok(code.into()),
    };
    // This is not interrupted: an application whose id is unknown could not be cancelled.
    let id = send(client, &spec).await?;
    let mut attended = std::pin::pin!(progress::during(client, id, attend(client, id)));
    let code = tokio::select! {
        app = &mut attended => return match app {
            Ok(app) => Ok(conclude(client, &app).await),
            Err(error) => {
                // Nobody reads its output any more.
                drop(client.cancel(id).await);
                Err(error)
            }
        },
        code = interrupts.next() => code,
    };
    notice!("cancelling {id}; interrupt again to stop waiting for it");
    let cancelled = async {
        Backoff::until_answered(|| client.cancel(id)).await?;
        attended.await
    };
    tokio::select! {
        app = cancelled => drop(conclude(client, &app?).await),
        _ = interrupts.next() => {}
    }
    Ok(code.into())
}

async fn conclude(client: &Client, app: &Application) -> ExitCode {
    // The lines that a reason quotes from the driver's standard error have just been shown.
    let mut reason = app.reason.clone();
    if let Some(whole) = app.reason.as_deref().filter(|reason| reason.starts_with("the driver ")) {
        let reason = reason.insert(whole.lines().next().unwrap_or_default().to_owned());
        let history = client.history(app.id).await.unwrap_or_default();
        if let Some(Job { id, error: Some(error), .. }) = history.fatal_job(whole) {
            *reason += &format!(", after job {id} failed: {}", error.lines().next().unwrap_or_default());
        }
    }
    report_failure(app, reason.as_deref());
    exit_code(app)
}

/// Relays the output of each driver in turn, until the application has ended.
async fn attend(client: &Client, id: AppId) -> anyhow::Result<Application> {
    let app = Backoff::until_answered(|| client.application(id, None)).await?;
    let (latest, mut versions) = watch::channel(app.clone());
    let end = async { Ok(until_end(client, app, |app| drop(latest.send_replace(app.clone()))).await?) };
    let relay = async {
        let mut is_whole = true;
        for turn in 0.. {
            let driver = |app: &Application| {
                app.containers.iter().filter(|container| container.role == Role::Driver).nth(turn).map(|c| c.id)
            };
            let container = driver(&*versions.wait_for(|app| driver(app).is_some() || app.state.is_final()).await?);
            let Some(driver) = container else { break };
            if turn > 0 {
                let why = printable(
                    versions.borrow().reason.as_deref().and_then(|why| why.lines().next()).unwrap_or_default(),
                );
                notice!(
                    "{id}: its driver starts again as {driver}: {}",
                    why.rsplit("; earlier, ").next().unwrap_or_default()
                );
            }
            let query = |stream: Stream| LogQuery { container, stream: Some(stream), offset: 0, follow: true };
            (is_whole, _) = tokio::try_join!(
                copy_log(client, id, query(Stream::Stdout), Stream::Stdout),
                copy_log(client, id, query(Stream::Stderr), Stream::Stderr),
            )?;
        }
        anyhow::Ok(is_whole)
    };
    let (app, is_whole) = tokio::try_join!(end, relay)?;
    anyhow::ensure!(
        is_whole || app.state != AppState::Succeeded,
        "{id} succeeded, but its output is longer than the manager's maxLogSize and was cut; write it to a file"
    );
    Ok(app)
}
