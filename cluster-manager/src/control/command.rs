//! Every change that the loop can be asked to make.

use std::collections::HashSet;

use stokehold_manager_core::{
    Cluster, Death, Edit, Hindrance, MissingRights, Namespace, ReadyRun, Refusal, Rules, Submission, Tenancy, Time,
};
use stokehold_protocol::{
    AppId, AuditAction, AuditEntry, ContainerId, Exit, Heartbeat, NodeName, NodeReport, NoticeCause, Resources, Wish,
};

use super::{ControlError, ControlResult, Reply};
use crate::store::Records;

/// A name, or words, for the audit trail.
type Actor = String;

/// All but the first four are events of the state machine's lifecycle, which describes them under the same names.
pub enum Command {
    Reconfigure(Rules),
    EnterUsage,
    EditSchedule(String, Edit, Actor),
    /// With its submission, or why it has none.
    StartRun(ReadyRun, Box<Result<Submission, String>>),
    Cancel(AppId, Actor),
    NoteProgress(AppId),
    Wish(ContainerId, Wish),
    /// With the supervisor's nonce, and the node of its pod if it has one.
    Claim(ContainerId, String, Option<NodeName>),
    Heartbeat(ContainerId, Heartbeat),
    NoteConnectPort(ContainerId, u16),
    EndContainer(ContainerId, Exit, Death),
    ReportNode(NodeName, Box<NodeReport>),
    Drain(NodeName, bool, Actor),

    Hinder(ContainerId, Option<Hindrance>),
    VolumeIsElsewhere(ContainerId, String),
    Evict(ContainerId, NoticeCause, String),
    PodVanished(ContainerId),
    /// Where a pod is if it was not pinned, and how much larger than its program it came out.
    ObservePod(ContainerId, Option<NodeName>, Resources),
    /// The nodes that have changed, and all that remain if some are gone.
    ObserveNodes(Vec<(NodeName, Tenancy)>, Option<HashSet<NodeName>>),
    ObserveNamespace(Box<Namespace>),
    ObserveRights(Option<MissingRights>),
}

impl Command {
    /// What the audit trail says of it if it succeeds, unless it is a repeat that changes nothing. The store
    /// itself notes submissions and cancellations.
    fn deed(&self, cluster: &Cluster, now: Time) -> Option<AuditEntry> {
        let (name, edit, actor) = match self {
            Self::EditSchedule(name, edit, actor) => (name, edit, actor),
            Self::Drain(name, draining, actor) => {
                let action = if *draining { AuditAction::Drain } else { AuditAction::Undrain };
                return cluster
                    .node(name)
                    .filter(|node| node.record.draining != *draining)
                    .map(|_| AuditEntry::new(now.timestamp(), actor, action, name));
            }
            _ => return None,
        };
        let definition = match (edit, cluster.timetable().schedules().get(name)) {
            (Edit::Put(definition), _) => definition,
            (Edit::Pause(paused), Some(it)) if it.progress.paused == *paused => return None,
            (Edit::Run(_, key), Some(it)) if it.has_seen(key.as_ref()) => return None,
            (_, schedule) => &*schedule?.definition,
        };
        let (action, detail) = match edit {
            Edit::Put(it) => (AuditAction::PutSchedule, Some(format!("{} in {}", it.request.cron, it.time_zone()))),
            Edit::Pause(true) => (AuditAction::PauseSchedule, None),
            Edit::Pause(false) => (AuditAction::ResumeSchedule, None),
            Edit::Run(range, _) => (AuditAction::RunSchedule, range.map(|it| format!("from {} to {}", it.from, it.to))),
            Edit::Remove(_) => (AuditAction::DeleteSchedule, None),
        };
        let queue = definition.queue().map(str::to_owned);
        Some(AuditEntry { queue, detail, ..AuditEntry::new(now.timestamp(), actor, action, name) })
    }

    fn apply(self, cluster: &mut Cluster, now: Time) -> Result<(), Refusal> {
        let mut events = cluster.at(now);
        match self {
            Self::Reconfigure(rules) => cluster.reconfigure(rules),
            Self::EnterUsage => cluster.enter_usage(now),
            Self::EditSchedule(name, edit, _) => cluster.edit_schedule(&name, edit, now)?,
            Self::StartRun(run, submission) => cluster.start_run(&run, *submission, now)?,
            Self::Cancel(id, actor) => events.cancel(id, &actor),
            Self::NoteProgress(id) => events.note_progress(id),
            Self::Wish(driver, wish) => events.wish(driver, wish)?,
            Self::Claim(id, nonce, node) => {
                events.claim(id, nonce).map(|()| node.iter().for_each(|node| events.bind(id, node)))?
            }
            Self::Heartbeat(id, Heartbeat { pid, peak_memory, cpu_milliseconds, .. }) => {
                events.note_use(id, peak_memory, cpu_milliseconds);
                events.heartbeat(id, pid)?;
            }
            Self::NoteConnectPort(id, port) => events.note_connect_port(id, port)?,
            Self::EndContainer(id, exit, death) => events.end_container(id, exit, death),
            Self::ReportNode(name, report) => events.report_node(&name, *report)?,
            Self::Drain(name, draining, _) => events.drain(&name, draining),
            Self::Hinder(id, hindrance) => events.hinder(id, hindrance),
            Self::VolumeIsElsewhere(id, message) => events.volume_is_elsewhere(id, message),
            Self::Evict(id, cause, why) => events.evict(id, cause, &why),
            Self::PodVanished(id) => events.pod_vanished(id),
            Self::ObservePod(id, node, extra) => {
                node.iter().for_each(|node| events.bind(id, node));
                events.observe_padding(id, extra);
            }
            Self::ObserveNodes(changed, remaining) => {
                remaining.iter().for_each(|remaining| events.retain_nodes(|name| remaining.contains(name)));
                changed.into_iter().for_each(|(name, tenancy)| events.observe_node(&name, tenancy));
            }
            Self::ObserveNamespace(namespace) => events.observe_namespace(*namespace),
            Self::ObserveRights(missing) => events.observe_rights(missing),
        }
        Ok(())
    }
}

/// A submission stands apart from the commands, because it has a result and may have to ask the store.
pub enum Change {
    Submit(Box<Submission>, Reply<ControlResult<AppId>>),
    Command(Command, Reply<Result<(), Refusal>>),
}

impl Change {
    /// Returns what sends the reply, which must wait until the effects and the `deeds` are committed.
    pub fn apply(
        self,
        cluster: &mut Cluster,
        records: &Records,
        deeds: &mut Vec<AuditEntry>,
        now: Time,
    ) -> Box<dyn FnOnce()> {
        fn later<T: 'static>(reply: Reply<T>, result: T) -> Box<dyn FnOnce()> {
            Box::new(|| drop(reply.send(result)))
        }
        match self {
            Self::Command(command, reply) => {
                let deed = command.deed(cluster, now);
                later(reply, command.apply(cluster, now).map(|()| deeds.extend(deed)))
            }
            Self::Submit(submission, reply) => {
                let earlier = check(&submission, cluster, records).transpose();
                later(reply, earlier.unwrap_or_else(|| Ok(cluster.at(now).submit(*submission)?)))
            }
        }
    }
}

/// Whether a submission would be accepted. If it repeats an earlier one, it comes to that application.
pub fn check(new: &Submission, cluster: &Cluster, records: &Records) -> ControlResult<Option<AppId>> {
    if let Some(key) = &new.idempotency_key {
        // One submitted in this same turn is in memory and not yet in the store.
        let mut own = cluster.apps().filter(|app| app.submission.owner == new.owner);
        let unsaved = own.find(|app| app.submission.idempotency_key.as_ref() == Some(key));
        if let Some(app) = unsaved.or(records.app_with_key(&new.owner, key)?.as_ref()) {
            let used = || ControlError::KeyUsed { key: key.clone(), app: app.id };
            return if *app.submission == *new { Ok(Some(app.id)) } else { Err(used()) };
        }
    }
    Ok(cluster.check(new).map(|()| None)?)
}
