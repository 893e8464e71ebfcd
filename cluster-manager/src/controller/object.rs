//! One object, and what the controller may do to it: write its status and events, never its spec.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use stokehold_manager_core::Declaration;
use stokehold_protocol::{Hasher, random_token};
use tokio::sync::Semaphore;

use crate::api::Services;
use crate::control::Topic;
use crate::kubernetes::{call, key};
use crate::signals::Listener;
use crate::submission::owner_in;

/// How much of a reason goes into a status or an event.
const MESSAGE_BYTES: usize = 4000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Application,
    Schedule,
    SparkApplication,
    ScheduledSparkApplication,
}

impl Kind {
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::Application | Self::Schedule => ("stokehold.dev", "v1"),
            Self::SparkApplication | Self::ScheduledSparkApplication => ("sparkoperator.k8s.io", "v1beta2"),
        };
        let (api_version, plural) = (format!("{group}/{version}"), format!("{}s", self.name().to_lowercase()));
        ApiResource { group: group.into(), version: version.into(), api_version, kind: self.name(), plural }
    }
}

/// The objects of one kind in one namespace.
pub struct Watched {
    pub services: Arc<Services>,
    /// Its default is that namespace.
    pub client: Client,
    pub kind: Kind,
    /// Shared by all, so that a crowd of new objects does not swamp the API server.
    pub turns: Arc<Semaphore>,
}

impl Watched {
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Whose its applications and schedules are.
    pub fn owner(&self) -> String {
        owner_in(self.namespace())
    }

    pub fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), self.namespace(), &kind.resource())
    }

    /// An object that has gone, or was made anew meanwhile, is left alone.
    pub async fn delete(&self, kind: Kind, object: &DynamicObject) -> anyhow::Result<()> {
        let params = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        match call(self.api(kind).delete(&object.name_any(), &params)).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// What a look at an object has come to.
#[derive(Default)]
pub struct Outcome {
    pub status: Option<Value>,
    /// What to announce, if the status is new.
    pub news: Option<News>,
    /// What to announce once for each version of the spec, although the status cannot show it.
    pub caution: Option<News>,
    pub listener: Option<Listener<Topic>>,
    pub again_in: Option<Duration>,
}

pub struct News {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl News {
    pub fn new(is_warning: bool, reason: impl ToString, message: &str) -> Self {
        Self { is_warning, reason: reason.to_string(), message: clip(message) }
    }
}

pub struct Object<'a> {
    pub watched: &'a Watched,
    pub found: DynamicObject,
}

impl Object<'_> {
    pub fn name(&self) -> String {
        self.found.name_any()
    }

    pub fn spec(&self) -> &Value {
        &self.found.data["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.found.data["status"]
    }

    pub fn declaration(&self, revision: &str, attempt: u32) -> Declaration {
        let (kind, namespace) = (self.watched.kind.name(), self.watched.namespace().to_owned());
        Declaration { kind, namespace, uid: key(&self.found), revision: revision.to_owned(), attempt }
    }

    /// Says whether that changed anything. It does not if the object has changed since it was read, and then it is about
    /// to be looked at again.
    pub async fn set_status(&self, mut status: Value) -> anyhow::Result<bool> {
        drop_nulls(&mut status);
        if status == *self.status() || !self.watched.services.lease.is_held().await {
            return Ok(false);
        }
        let (api, mut changed) = (self.watched.api(self.watched.kind), self.found.clone());
        let resource = self.watched.kind.resource();
        changed.types = Some(kube::api::TypeMeta { api_version: resource.api_version, kind: resource.kind });
        changed.data["status"] = status;
        match call(api.replace_status(&self.name(), &PostParams::default(), &changed)).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            written => Ok(written.map(|_| true)?),
        }
    }

    /// An event is not worth a second try.
    pub async fn announce(&self, News { is_warning, reason, message }: News) {
        let (resource, now) = (self.watched.kind.resource(), second(Timestamp::now()));
        let event = json!({
            "metadata": {"name": format!("{:.200}-{:.12}", self.name(), random_token())},
            "involvedObject": {
                "apiVersion": resource.api_version, "kind": resource.kind, "namespace": self.watched.namespace(),
                "name": self.name(), "uid": key(&self.found),
            },
            "type": if is_warning { "Warning" } else { "Normal" }, "reason": reason, "message": message,
            "source": {"component": "stokehold"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let event: Event = serde_json::from_value(event).expect("it has the shape of an Event");
        let events = Api::<Event>::default_namespaced(self.watched.client.clone());
        if let Err(error) = call(events.create(&PostParams::default(), &event)).await {
            tracing::warn!("cannot add an event to {}/{}: {error}", self.watched.namespace(), self.name());
        }
    }
}

/// What tells one spec from another.
pub fn revision(spec: &Value) -> String {
    let mut hasher = Hasher::default();
    hasher.update(spec.to_string().as_bytes());
    hasher.finish().hex()[..12].to_owned()
}

/// A time as Kubernetes writes it.
pub fn second(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn clip(message: &str) -> String {
    message[..message.floor_char_boundary(MESSAGE_BYTES)].to_owned()
}

/// The API server does the same, so what was written compares equal with what is read.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
