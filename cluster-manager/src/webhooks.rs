//! Telling applications' webhooks of their ends, at least once.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use stokehold_protocol::{AppId, Application, VERSION, root_cause};

use crate::api::Services;
use crate::control::{ControlResult, Topic, now};
use crate::store::{Delivery, Part, Records};

const CALLS_AT_ONCE: usize = 64;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses double from a second up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// About a day's worth.
const MOST_TRIES: u32 = 150;

pub async fn run(services: &Services, records: Part<Records>) -> ! {
    let (mut news, mut calls, mut calling) =
        (services.control.listen(Topic::Deliveries), FuturesUnordered::new(), HashSet::new());
    loop {
        let owed = records.call(Records::owed_deliveries).await;
        let mut pause = if owed.is_ok() { LONGEST_PAUSE } else { Duration::from_secs(1) };
        for (id, due) in owed.unwrap_or_default() {
            if due > now() {
                pause = pause.min(due.since(now()));
            } else if calling.len() < CALLS_AT_ONCE && calling.insert(id) {
                let records = &records;
                calls.push(async move {
                    if let Err(error) = deliver(services, records, id).await {
                        tracing::warn!(app = %id, "cannot tell its webhook yet: {error}");
                        tokio::time::sleep(CALL_TIMEOUT).await;
                    }
                    id
                });
            }
        }
        tokio::select! {
            Some(id) = calls.next() => {calling.remove(&id);}
            () = news.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

async fn deliver(services: &Services, records: &Part<Records>, id: AppId) -> ControlResult<()> {
    let control = &services.control;
    let (app, submission, earlier) =
        tokio::try_join!(control.application(id), control.submission(id), control.delivery(id))?;
    // The settings may no longer list its host.
    let url = services.config().webhook(submission.spec.webhook.as_deref().unwrap_or_default());
    let tries = earlier.map_or(0, |earlier| earlier.tries) + 1;
    let (failure, is_last) = match url {
        Ok(url) => (post(url, &app).await.err(), tries >= MOST_TRIES),
        Err(refusal) => (Some(refusal.problem), true),
    };
    failure.iter().for_each(|why| tracing::warn!(app = %id, tries, "its webhook failed: {why}"));
    let pause = Duration::from_secs(1 << (tries - 1).min(10)).min(LONGEST_PAUSE);
    let next = (failure.is_some() && !is_last).then(|| now() + pause);
    let delivery = Delivery { tries, tried_at: now(), is_given_up: failure.is_some() && is_last, failure };
    Ok(records.call(move |records| records.note_try(id, &delivery, next)).await?)
}

/// An error quotes neither the URL, which may hold a secret, nor the reply.
async fn post(url: Url, app: &Application) -> Result<(), String> {
    // A redirect could lead to a host that is not listed.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(CALL_TIMEOUT);
    if url.scheme() == "http" {
        client = client.no_proxy().tls_certs_only([]);
    }
    let sent = async {
        let request = client.user_agent(format!("stokehold/{VERSION}")).build()?.post(url).json(app);
        request.header("Idempotency-Key", format!("{}-{}", app.id, app.submitted_at.as_millisecond())).send().await
    };
    let status = sent.await.map_err(|error| root_cause(&error.without_url()))?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}
