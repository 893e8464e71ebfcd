//! Makes the pods that exist match the containers that live, and reports what becomes of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use stokehold_protocol::{Backoff, ContainerId, Role};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::diagnosis::{self, Diagnosis};
use super::limit_ranges::Demands;
use super::pod::PodBuilder;
use super::remains::{Declared, Remains, Remnant};
use super::requests::{self, Side};
use super::watch::{Change, changes, key};
use super::{call, marks};
use crate::control::{Command, Control, Stopped};
use crate::store::Lease;
use stokehold_manager_core::{Container, Hindrance, Outlook, Submission};

const CALLS_AT_ONCE: usize = 32;
/// How long a create waits for the deletions that free its room.
const MAKING_ROOM: Duration = Duration::from_millis(500);

pub enum PodAction {
    Launch(Arc<Submission>, Box<Container>),
    Remove(ContainerId),
}

struct Wanted {
    role: Role,
    pod: Existence,
}

enum Existence {
    /// Until the watch shows it. A create whose answer was lost may have landed, so its name never changes.
    Creating(#[expect(dead_code, reason = "dropping it ends the tries")] AbortOnDropHandle<()>),
    /// It was claimed before this manager started, so its pod exists or is gone for good.
    Adopted,
    Seen {
        key: String,
        remnant: Remnant,
        diagnosed: bool,
    },
}

/// What the calls in flight share.
struct Calls {
    pods: Api<Pod>,
    control: Control,
    lease: Lease,
    turns: Semaphore,
    deleting: watch::Sender<HashSet<String>>,
}

pub struct Reconciler {
    client: Client,
    builder: PodBuilder,
    calls: Arc<Calls>,
    wanted: HashMap<ContainerId, Wanted>,
    /// The containers whose pods have been seen, by the pods' keys.
    by_key: HashMap<String, ContainerId>,
    remains: Remains,
}

impl Reconciler {
    pub fn new(
        client: Client,
        builder: PodBuilder,
        control: Control,
        lease: Lease,
        declared: watch::Receiver<Declared>,
    ) -> Self {
        let (pods, turns) = (Api::default_namespaced(client.clone()), Semaphore::new(CALLS_AT_ONCE));
        let calls = Arc::new(Calls { pods, control, lease, turns, deleting: watch::Sender::default() });
        let remains = Remains::new(client.default_namespace(), declared);
        Self { client, builder, calls, wanted: HashMap::new(), by_key: HashMap::new(), remains }
    }

    pub async fn run(
        mut self,
        mut actions: mpsc::UnboundedReceiver<PodAction>,
        demands: impl Fn() -> Demands,
    ) -> Result<(), Stopped> {
        let mut pods = changes(self.calls.pods.clone(), Config::default().labels(&self.builder.selector()));
        let of_pods = Config::default().fields("involvedObject.kind=Pod");
        let mut events = changes(Api::<Event>::default_namespaced(self.client.clone()), of_pods);
        let mut sweeps = tokio::time::interval(Duration::from_secs(1));
        loop {
            tokio::select! {
                // Actions first: after a restart, a pod must not be taken for a stray before its action is read.
                biased;
                action = actions.recv() => self.obey(action.ok_or(Stopped)?, &demands()),
                Some(change) = pods.next() => self.pod_changed(change),
                Some(change) = events.next() => if let Change::Exists(event) = change {
                    self.event_happened(&event);
                },
                _ = sweeps.tick() => self.remains.take_due().into_iter().for_each(|(key, name)| self.delete(name, key)),
            }
        }
    }

    fn obey(&mut self, action: PodAction, demands: &Demands) {
        match action {
            PodAction::Launch(submission, container) => {
                let pod = if container.is_claimed() {
                    Existence::Adopted
                } else {
                    let create =
                        self.calls.clone().create(container.id, self.builder.build(&submission, &container, demands));
                    Existence::Creating(AbortOnDropHandle::new(tokio::spawn(create)))
                };
                self.wanted.insert(container.id, Wanted { role: container.role(), pod });
            }
            // One that has not been seen yet is swept when it is.
            PodAction::Remove(id) => {
                if let Some(Wanted { pod: Existence::Seen { key, remnant, .. }, .. }) = self.wanted.remove(&id) {
                    self.by_key.remove(&key);
                    self.clear_away(key, remnant);
                }
            }
        }
    }

    fn pod_changed(&mut self, change: Change<Pod>) {
        match change {
            Change::Exists(pod) => match self.builder.container_of(&pod).filter(|id| self.wanted.contains_key(id)) {
                Some(id) => {
                    self.calls.report_facts(id, &pod);
                    let role = self.wanted[&id].role;
                    let diagnosis = diagnosis::of_pod(&pod, role);
                    self.by_key.insert(key(&pod), id);
                    let seen =
                        Existence::Seen { key: key(&pod), remnant: Remnant::of(&pod), diagnosed: diagnosis.is_some() };
                    let before = self.wanted.insert(id, Wanted { role, pod: seen });
                    let says_nothing_new =
                        matches!(before, Some(Wanted { pod: Existence::Seen { diagnosed: false, .. }, .. }));
                    if diagnosis.is_some() || !says_nothing_new {
                        self.calls.report(id, diagnosis);
                    }
                }
                None if pod.metadata.deletion_grace_period_seconds == Some(0) => {}
                None => self.clear_away(key(&pod), Remnant::of(&pod)),
            },
            Change::Deleted(pod) => {
                self.remains.kept.remove(&key(&pod));
                if let Some((id, wanted)) =
                    self.builder.container_of(&pod).and_then(|id| self.wanted.get_key_value(&id))
                {
                    self.calls.report(*id, Some(diagnosis::of_deleted(&pod, wanted.role)));
                }
            }
            Change::Listed(keys) => {
                self.remains.kept.retain(|key, _| keys.contains(key));
                for (id, wanted) in &self.wanted {
                    let gone = match &wanted.pod {
                        Existence::Creating(_) => false,
                        Existence::Adopted => true,
                        Existence::Seen { key, .. } => !keys.contains(key),
                    };
                    if gone {
                        self.calls.control.tell(Command::PodVanished(*id));
                    }
                }
            }
            Change::Forbidden => {}
        }
    }

    fn event_happened(&self, event: &Event) {
        if let Some(id) = event.involved_object.uid.as_ref().and_then(|key| self.by_key.get(key))
            && matches!(self.wanted.get(id), Some(Wanted { pod: Existence::Seen { diagnosed: false, .. }, .. }))
            && let Some(diagnosis) = diagnosis::of_event(event)
        {
            self.calls.report(*id, Some(diagnosis));
        }
    }

    fn clear_away(&mut self, key: String, pod: Remnant) {
        if !self.remains.keeps(&key, &pod) {
            self.delete(pod.name, key);
        }
    }

    fn delete(&self, name: String, key: String) {
        if self.calls.deleting.send_if_modified(|keys| keys.insert(key.clone())) {
            tokio::spawn(self.calls.clone().delete(name, key));
        }
    }
}

impl Calls {
    fn report(&self, id: ContainerId, diagnosis: Option<Diagnosis>) {
        self.control.tell(match diagnosis {
            None => Command::Hinder(id, None),
            Some(Diagnosis::Hindered(hindrance)) => Command::Hinder(id, Some(hindrance)),
            Some(Diagnosis::VolumeElsewhere(message)) => Command::VolumeIsElsewhere(id, message),
            Some(Diagnosis::Leaving(cause, why)) => Command::Evict(id, cause, why),
            Some(Diagnosis::Ended(exit, death)) => Command::EndContainer(id, exit, death),
        });
    }

    /// Tells what Kubernetes has decided about a pod, if that may differ from the books.
    fn report_facts(&self, id: ContainerId, pod: &Pod) {
        let Some(spec) = &pod.spec else { return };
        let node = spec.node_name.as_ref().filter(|_| !marks::is_pinned(pod)).and_then(|name| name.parse().ok());
        let extra = requests::resources(&requests::beside(spec, marks::main_name(pod), Side::Requests));
        if node.is_some() || !marks::booking(pod).holds(&(marks::main_size(pod) + &extra)) {
            self.control.tell(Command::ObservePod(id, node, extra));
        }
    }

    async fn create(self: Arc<Self>, id: ContainerId, pod: Pod) {
        drop(tokio::time::timeout(MAKING_ROOM, self.deleting.subscribe().wait_for(HashSet::is_empty)).await);
        let mut backoff = Backoff::default();
        loop {
            let turn = self.turns.acquire().await;
            match call(self.pods.create(&PostParams::default(), &pod)).await {
                Ok(_) => return,
                // Ours, which the watch will show; or a stray, which it will sweep.
                Err(error) if error.status.as_ref().is_some_and(|status| status.is_already_exists()) => {
                    if pod.annotations().contains_key(marks::NAME) {
                        self.free_name(id, &pod).await;
                    }
                }
                Err(error) => self.report(id, Some(diagnosis::of_refusal(&error))),
            }
            drop(turn);
            backoff.pause().await;
        }
    }

    /// A SparkApplication's driver has the same name in every run, so the one that has finished makes way.
    async fn free_name(self: &Arc<Self>, id: ContainerId, wanted: &Pod) -> Option<()> {
        let by_name = ListParams::default().fields(&format!("metadata.name={}", wanted.name_any()));
        let mut found = call(self.pods.list(&by_name)).await.ok()?.items;
        let holder = found.pop_if(|pod| pod.labels().get(marks::CONTAINER) != Some(&id.to_string()))?;
        let application_of = |pod: &Pod| pod.labels().get(marks::SPARK_APPLICATION).cloned();
        if marks::has_finished(&holder) && application_of(&holder) == application_of(wanted) {
            tokio::spawn(self.clone().delete(holder.name_any(), key(&holder)));
        } else {
            let message = format!("another pod still has the name {}", holder.name_any());
            self.report(id, Some(Diagnosis::Hindered(Hindrance { outlook: Outlook::Slow, message })));
        }
        Some(())
    }

    /// The container has ended, so there is nothing to be graceful to, and its room is being given to another.
    async fn delete(self: Arc<Self>, name: String, key: String) {
        // To a leader that has been replaced, every pod of its successor looks like a stray.
        if !self.lease.is_held().await {
            return;
        }
        let preconditions = Preconditions { uid: Some(key.clone()), resource_version: None };
        let (params, mut backoff) =
            (DeleteParams::default().grace_period(0).preconditions(preconditions), Backoff::default());
        loop {
            let turn = self.turns.acquire().await;
            match call(self.pods.delete(&name, &params)).await {
                Err(error) if !error.status.as_ref().is_some_and(|status| [404, 409].contains(&status.code)) => {
                    tracing::warn!("cannot delete the pod {name}, still trying: {error}");
                }
                _ => break,
            }
            drop(turn);
            backoff.pause().await;
        }
        self.deleting.send_modify(|keys| keys.retain(|other| *other != key));
    }
}
