//! `stoke schedule` and `stoke rerun`.

use std::io::Write;

use jiff::Timestamp;
use stokehold_protocol::{Backfill, Run, Schedule, ScheduleRequest, random_token};

use crate::args::{AppArgs, CreateArgs, Format, Named, ScheduleCommand};
use crate::connection::{Connection, patiently, remove_patiently};
use crate::inspect::{append, cells, moment, show, table};
use crate::submit::Package;

pub async fn rerun(args: AppArgs) -> anyhow::Result<()> {
    let (client, key) = (args.connection.client()?, random_token());
    Ok(writeln!(std::io::stdout(), "{}", patiently(|| client.rerun(args.id, &key)).await?.id)?)
}

pub async fn schedule(command: ScheduleCommand) -> anyhow::Result<()> {
    match command {
        ScheduleCommand::Create(args) => create(*args).await,
        ScheduleCommand::List { connection, format } => list(connection, format).await,
        ScheduleCommand::Show { schedule: Named { schedule, connection }, format } => {
            let client = connection.client()?;
            show(&format, &patiently(|| client.schedule(&schedule)).await?, describe)
        }
        ScheduleCommand::Pause(named) => pause(named, true).await,
        ScheduleCommand::Resume(named) => pause(named, false).await,
        ScheduleCommand::Run(named) => run(named, None).await,
        ScheduleCommand::Backfill { schedule, from, to } => run(schedule, Some((from, to))).await,
        ScheduleCommand::Delete(Named { schedule, connection }) => {
            let client = connection.client()?;
            Ok(remove_patiently(|| client.delete_schedule(&schedule)).await?)
        }
    }
}

async fn create(args: CreateArgs) -> anyhow::Result<()> {
    let CreateArgs { schedule, cron, time_zone, overlap, catch_up, paused, application } = args;
    let client = application.connection.client()?;
    let spec = Package::from_args(&application)?.upload(&client).await?;
    let request = ScheduleRequest { cron, time_zone, overlap, catch_up, paused: paused.then_some(true), spec };
    print_next(&patiently(|| client.put_schedule(&schedule, &request)).await?)
}

async fn pause(Named { schedule, connection }: Named, paused: bool) -> anyhow::Result<()> {
    let client = connection.client()?;
    print_next(&patiently(|| client.pause_schedule(&schedule, paused)).await?)
}

async fn run(
    Named { schedule: name, connection }: Named,
    range: Option<(String, Option<String>)>,
) -> anyhow::Result<()> {
    let (client, key) = (connection.client()?, random_token());
    let zone = patiently(|| client.schedule(&name)).await?.time_zone;
    let range = range.map(|(from, to)| {
        anyhow::Ok(Backfill {
            from: instant("--from", &from, &zone, jiff::civil::Time::MIN)?,
            to: to.map_or(Ok(Timestamp::MAX), |to| instant("--to", &to, &zone, jiff::civil::Time::MAX))?,
        })
    });
    let range = range.transpose()?;
    patiently(|| client.run_schedule(&name, range, &key)).await?;
    notice!("`stoke schedule show {name}` lists its runs");
    Ok(())
}

/// A day stands for its `time` of day.
fn instant(option: &str, text: &str, zone: &str, time: jiff::civil::Time) -> anyhow::Result<Timestamp> {
    let local = if text.contains(['T', ' ']) {
        text.parse()
    } else {
        text.parse().map(|day: jiff::civil::Date| day.to_datetime(time))
    };
    let in_zone = || anyhow::Ok(local?.in_tz(zone)?.timestamp());
    text.parse()
        .or_else(|_| in_zone())
        .map_err(|error| anyhow::anyhow!("{option}: {text:?} is not a day or a time: {error}"))
}

async fn list(connection: Connection, format: Format) -> anyhow::Result<()> {
    let client = connection.client()?;
    let mut all = patiently(|| client.schedules(None)).await?;
    while all.next.is_some() {
        let more = patiently(|| client.schedules(all.next.as_deref())).await?;
        append(&mut all, more);
    }
    show(&format, &all, |all| {
        let rows = all.items.iter().map(|it| {
            let last =
                it.runs.first().map(|run| format!("{} {}", moment(run.scheduled_at), run.word())).unwrap_or_default();
            cells(&[&it.name, &it.cron, &it.time_zone, &it.overlap, &next(it), &last, &it.owner])
        });
        table(&["NAME", "CRON", "TIME ZONE", "OVERLAP", "NEXT RUN", "LAST RUN", "OWNER"], rows)
    })
}

fn describe(it: &Schedule) -> String {
    let facts = [
        cells(&[&"Name:", &it.name]),
        cells(&[&"Owner:", &it.owner]),
        cells(&[&"When:", &format!("{} in {}", it.cron, it.time_zone)]),
        cells(&[&"Overlap:", &it.overlap]),
        cells(&[&"Catch-up:", &it.catch_up]),
        cells(&[&"Next run:", &next(it)]),
        cells(&[&"Waiting:", &it.waiting]),
    ];
    let row = |run: &Run| {
        let what = run.application.map(|id| id.to_string()).or(run.reason.clone()).unwrap_or_default();
        cells(&[&moment(run.scheduled_at), &run.trigger, &run.word(), &what])
    };
    let runs = table(&["DUE", "TRIGGER", "STATE", "APPLICATION"], it.runs.iter().map(row));
    format!("{}\n\n{runs}", table(&[], facts.into_iter()))
}

fn next(schedule: &Schedule) -> String {
    schedule.next_run.map_or_else(|| if schedule.paused { "paused" } else { "never" }.to_owned(), moment)
}

fn print_next(schedule: &Schedule) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "next run: {}", next(schedule))?)
}
