//! `stoke audit` and `usage`.

use std::io::Write;

use stokehold_protocol::{AuditEntry, UsageRow};

use crate::args::{AuditArgs, UsageArgs};
use crate::connection::patiently;
use crate::inspect::{cells, moment, newest, show, table, whole};

pub async fn audit(args: AuditArgs) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let (action, since) = (args.action.map(|it| it.to_string()), args.since.map(|it| it.to_string()));
    let filters =
        [("actor", args.actor), ("action", action), ("target", args.target), ("queue", args.queue), ("since", since)];
    let entries = newest(args.limit, async |after, limit| client.audit(&filters, after, limit).await).await?;
    show(&args.format, &entries, |entries| {
        let row = |it: &AuditEntry| {
            let [actor, queue, detail] = [&it.actor, &it.queue, &it.detail].map(|text| text.as_deref().unwrap_or("-"));
            cells(&[&moment(it.at), &actor, &it.action, &it.target, &queue, &detail])
        };
        table(&["WHEN", "WHO", "ACTION", "OF", "QUEUE", "DETAIL"], entries.items.iter().map(row))
    })
}

pub async fn usage(args: UsageArgs) -> anyhow::Result<()> {
    let (client, by) = (args.connection.client()?, Some(args.by.join(",")));
    let query = [
        ("from", args.from),
        ("to", args.to),
        ("by", by),
        ("queue", args.queue),
        ("owner", args.owner),
        ("label", args.label),
    ];
    if args.csv {
        let mut file = patiently(|| client.usage_as_csv(&query)).await?;
        while let Some(piece) = file.next_piece().await? {
            std::io::stdout().write_all(&piece)?;
        }
        return Ok(());
    }
    show(&args.format, &whole(async |after| client.usage(&query, after).await).await?, |rows| {
        let row = |it: &UsageRow| {
            let name = |aspect: &String| match (aspect.trim().to_ascii_lowercase().as_str(), aspect.split_once(':')) {
                (_, Some((_, label))) => it.labels.get(label.trim_end()).cloned(),
                ("day", _) => it.day.map(|day| day.to_string()),
                ("queue", _) => it.queue.clone(),
                _ => it.owner.clone(),
            };
            let seconds = [
                it.used.core_seconds,
                it.booked.core_seconds,
                it.used.memory_gib_seconds,
                it.booked.memory_gib_seconds,
            ];
            let names = args.by.iter().map(|aspect| name(aspect).unwrap_or_else(|| "-".to_owned()));
            names.chain([it.applications.to_string()]).chain(seconds.map(|it| format!("{:.5}", it / 3600.0))).collect()
        };
        let names = Vec::from_iter(args.by.iter().map(|aspect| aspect.to_uppercase()));
        let figures = ["ENDED", "CORE-HOURS USED", "CORE-HOURS BOOKED", "GIB-HOURS USED", "GIB-HOURS BOOKED"];
        table(&Vec::from_iter(names.iter().map(String::as_str).chain(figures)), rows.items.iter().map(row))
    })
}
