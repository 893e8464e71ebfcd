//! Making submissions of the runs that schedules have ready. That reads settings and files, so it is done beside the loop.

use std::time::Duration;

use futures_util::future::join_all;
use stokehold_manager_core::ReadyRun;

use crate::api::{ApiResult, Services, schedules};
use crate::control::{Command, Query, Topic};

/// After a full queue, a full disk or a store that is away.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(services: &Services) -> ! {
    let mut news = services.control.listen(Topic::ReadyRuns);
    loop {
        let ready = services.control.ask(Query::ReadyRuns).await.unwrap_or_default();
        if ready.is_empty() {
            news.changed().await;
        }
        let by_schedule = ready.chunk_by(|one, other| one.schedule == other.schedule);
        let started = join_all(by_schedule.map(|runs| start(services, runs))).await;
        if started.iter().any(Result::is_err) {
            drop(tokio::time::timeout(PAUSE, news.changed()).await);
        }
    }
}

/// The runs are one schedule's, in order.
async fn start(services: &Services, runs: &[ReadyRun]) -> ApiResult<()> {
    let name = &runs[0].schedule;
    let submission = match schedules::submission_of(services, name, &runs[0].definition).await {
        Err(error) if error.may_pass() => return Err(error),
        made => made.map_err(|error| error.to_string()),
    };
    if let Err(why) = &submission {
        tracing::warn!(schedule = name, "a run was refused: {why}");
    }
    for run in runs {
        services.control.change(Command::StartRun(run.clone(), submission.clone().into())).await?;
    }
    Ok(())
}
