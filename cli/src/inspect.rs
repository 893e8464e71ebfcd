//! `stoke status`, `list`, `nodes`, `managers` and `queues`.

use std::io::Write;
use std::time::Duration;

use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;
use stokehold_protocol::{Application, Client, ClientError, Node, Page, Span, Usage};

use crate::args::{AppArgs, Format, ListArgs};
use crate::connection::{Connection, patiently};

/// How much of a name or a reason a row of a list shows.
const CELL_CHARS: usize = 100;

pub async fn status(args: AppArgs, format: Format) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let app = patiently(|| client.application(args.id, None)).await?;
    show(&format, &app, |app| {
        let labels = Vec::from_iter(app.labels.iter().map(|(name, value)| format!("{name}={value}")));
        let facts = [
            ("Id", Some(app.id.to_string())),
            ("Name", Some(app.name.clone())),
            ("Queue", Some(app.queue.clone())),
            ("Owner", Some(app.owner.clone())),
            ("Labels", Some(labels.join(", ")).filter(|labels| !labels.is_empty())),
            ("Namespace", app.namespace.clone()),
            ("Schedule", app.schedule.clone()),
            ("Due", app.scheduled_at.map(moment)),
            ("Rerun of", app.rerun_of.map(|id| id.to_string())),
            ("State", Some(app.state.to_string())),
            ("Reason", app.reason.clone()),
            ("Cancelled by", app.cancelled_by.clone()),
            ("Exit code", app.exit_code.map(|code| code.to_string())),
            ("Attempt", (app.attempt > 1).then(|| app.attempt.to_string())),
            ("Submitted", Some(moment(app.submitted_at))),
            ("Run time", run_time(app)),
            ("Booked", (app.booked != Default::default()).then(|| app.booked.to_string())),
            ("Usage", app.started_at.map(|_| usage(app.usage))),
            ("Used", (app.used != Usage::default()).then(|| usage(app.used))),
            (
                "Not listed",
                (app.unlisted_containers > 0).then(|| format!("{} ended executors", app.unlisted_containers)),
            ),
        ];
        let facts = table(&[], facts.into_iter().filter_map(|(label, value)| Some(vec![format!("{label}:"), value?])));
        let containers = app.containers.iter().map(|c| {
            let process = c.pod.clone().or(c.pid.map(|pid| pid.to_string())).unwrap_or_default();
            let reason = c.reason.clone().unwrap_or_default();
            cells(&[&c.id, &c.role, &c.node, &c.state, &c.resources.cpu, &c.resources.memory, &process, &reason])
        });
        let process = if app.containers.iter().any(|c| c.pod.is_some()) { "POD" } else { "PID" };
        let header = ["CONTAINER", "ROLE", "NODE", "STATE", "CPU", "MEMORY", process, "REASON"];
        if app.containers.is_empty() { facts } else { format!("{facts}\n\n{}", table(&header, containers)) }
    })
}

pub async fn list(args: ListArgs) -> anyhow::Result<()> {
    let (client, state) = (args.connection.client()?, args.state.map(|state| state.to_string()));
    let filters = [
        ("state", state),
        ("queue", args.queue),
        ("owner", args.owner),
        ("label", args.label),
        ("search", args.search),
    ];
    let apps = newest(args.limit, async |after, limit| client.applications(&filters, after, limit).await).await?;
    show(&args.format, &apps, |apps| {
        let rows = apps.items.iter().map(|app| {
            let (name, reason) = (abridged(&app.name), abridged(app.reason.as_deref().unwrap_or_default()));
            let (submitted, time) = (moment(app.submitted_at), run_time(app).unwrap_or_default());
            cells(&[&app.id, &name, &app.queue, &app.state, &submitted, &time, &reason])
        });
        table(&["ID", "NAME", "QUEUE", "STATE", "SUBMITTED", "RUN TIME", "REASON"], rows)
    })
}

/// The start of a list, by a call that takes a cursor and a page's size.
pub async fn newest<T>(
    limit: u32,
    call: impl AsyncFn(Option<&str>, usize) -> Result<Page<T>, ClientError>,
) -> anyhow::Result<Page<T>> {
    let limit = limit as usize;
    let mut all = patiently(|| call(None, limit.min(1000))).await?;
    while all.next.is_some() && all.items.len() < limit {
        let more = patiently(|| call(all.next.as_deref(), (limit - all.items.len()).min(1000))).await?;
        append(&mut all, more);
    }
    if all.next.is_some() {
        notice!("these are the newest {limit}; raise --limit for more");
    }
    Ok(all)
}

/// All of a list, by a call that takes a cursor.
pub async fn whole<T>(call: impl AsyncFn(Option<&str>) -> Result<Page<T>, ClientError>) -> anyhow::Result<Page<T>> {
    let mut all = patiently(|| call(None)).await?;
    while all.next.is_some() {
        let more = patiently(|| call(all.next.as_deref())).await?;
        append(&mut all, more);
    }
    Ok(all)
}

pub async fn all_nodes(client: &Client) -> anyhow::Result<Page<Node>> {
    whole(async |after| client.nodes(after).await).await
}

pub async fn nodes(connection: Connection, format: Format) -> anyhow::Result<()> {
    show(&format, &all_nodes(&connection.client()?).await?, |nodes| {
        let rows = nodes.items.iter().map(|node| {
            let cpu = format!("{}/{}", node.booked.cpu, node.capacity.cpu);
            let memory = format!("{}/{}", node.booked.memory, node.capacity.memory);
            let heard = ago(node.heartbeat_age_ms);
            let unenforced = (!node.limits_enforced).then_some("limits are not enforced");
            let booked = |name| node.booked.extended.get(name).unwrap_or(&0);
            let extended =
                node.capacity.extended.iter().map(|(name, count)| format!("{}/{count} {name}", booked(name)));
            let note = node.reason.as_deref().or(unenforced).map(str::to_owned);
            let disk =
                (!node.booked.disk.is_zero()).then(|| format!("{}/{} disk", node.booked.disk, node.capacity.disk));
            let note = note.into_iter().chain(disk).chain(extended).collect::<Vec<_>>().join("; ");
            let (name, state) = (&node.name, &node.state);
            cells(&[name, state, &node.address, &node.platform, &cpu, &memory, &node.containers, &heard, &note])
        });
        table(&["NODE", "STATE", "ADDRESS", "PLATFORM", "CPU", "MEMORY", "CONTAINERS", "HEARD", "NOTE"], rows)
    })
}

pub async fn managers(connection: Connection, format: Format) -> anyhow::Result<()> {
    let client = connection.client()?;
    show(&format, &patiently(|| client.managers()).await?, |managers| {
        let rows = managers.items.iter().map(|it| {
            let since = it.leading_since.map(moment).unwrap_or_default();
            cells(&[&it.name, &it.state(), &since, &it.url, &it.version, &ago(it.heartbeat_age_ms)])
        });
        table(&["MANAGER", "STATE", "LEADING SINCE", "URL", "VERSION", "HEARD"], rows)
    })
}

pub async fn queues(connection: Connection, format: Format) -> anyhow::Result<()> {
    let client = connection.client()?;
    if let Some(error) = patiently(|| client.session()).await?.settings_error {
        notice!("the manager refused its changed settings, and goes by the earlier ones: {}", printable(&error));
    }
    show(&format, &patiently(|| client.queues()).await?, |queues| {
        let rows = queues.items.iter().map(|q| {
            let running = q.max_running.map_or(q.running.to_string(), |most| format!("{}/{most}", q.running));
            let (share, hours) = (format!("{:.0}%", q.share * 100.0), format!("{:.1}", q.usage.core_seconds / 3600.0));
            let (cpu, memory) = (&q.booked.cpu, &q.booked.memory);
            cells(&[&q.name, &q.queued, &running, cpu, memory, &share, &q.weight, &q.guarantee, &q.cap, &hours])
        });
        let header =
            ["QUEUE", "QUEUED", "RUNNING", "CPU", "MEMORY", "SHARE", "WEIGHT", "GUARANTEE", "CAP", "CORE-HOURS"];
        table(&header, rows)
    })
}

/// Users' text with its control characters spelt out, so that it cannot command the terminal.
pub fn printable(text: &str) -> String {
    let spell = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}

pub fn show<T: Serialize>(format: &Format, value: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
    let text = if format.json { serde_json::to_string_pretty(value)? } else { as_text(value) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub fn append<T>(all: &mut Page<T>, more: Page<T>) {
    all.items.extend(more.items);
    all.next = more.next;
}

pub fn cells(values: &[&dyn ToString]) -> Vec<String> {
    values.iter().map(|value| value.to_string()).collect()
}

pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

fn abridged(text: &str) -> String {
    let start: String = text.chars().take_while(|c| *c != '\n').take(CELL_CHARS).collect();
    if start.len() < text.len() { format!("{start}…") } else { start }
}

pub fn moment(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn ago(milliseconds: u64) -> String {
    format!("{} ago", Span(Duration::from_secs(milliseconds / 1000)))
}

fn usage(usage: Usage) -> String {
    format!("{:.1} core-seconds, {:.1} GiB-seconds", usage.core_seconds, usage.memory_gib_seconds)
}

fn run_time(app: &Application) -> Option<String> {
    let time = app.ended_at.unwrap_or_else(Timestamp::now).duration_since(app.started_at?).unsigned_abs();
    Some(match time.as_secs() {
        ..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => Span(Duration::from_secs(seconds)).to_string(),
    })
}
