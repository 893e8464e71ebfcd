//! The REST API and the pages. Each handler describes itself for the OpenAPI document, and has a line in
//! [`router`].

mod access;
mod applications;
mod around;
mod artifacts;
mod audit;
mod backup;
pub mod connect;
mod containers;
mod driver_ui;
mod drivers;
mod error;
mod events;
mod headroom;
mod history;
mod launch_spec;
mod livy;
mod logs;
mod managers;
mod masking;
mod metrics;
mod nodes;
mod pages;
mod paging;
mod refusals;
pub mod schedules;
mod streams;
pub mod submit;
mod tokens;
mod usage;
mod versions;
mod whereabouts;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use stokehold_protocol::{ContainerId, Stream};
use tokio::sync::watch;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

pub use access::bearer_token;
pub use error::{ApiError, ApiResult};
pub use pages::Sessions;
use paging::{page, page_after, page_at, page_size, place_at};

use crate::audit::Trail;
use crate::config::{Config, Settings};
use crate::control::{Control, Query};
use crate::kubernetes::{AgentAccounts, PodAddresses};
use crate::launcher::AgentLauncher;
use crate::signals::Signals;
use crate::store::{Artifacts, Backups, Histories, Lease, Logs, Part, Roster};
use crate::telemetry::Telemetry;
use crate::tokens::{NamedTokens, Tokens};
use crate::usage::Reports;

/// What the handlers share. They reach the state and its records only through `control`.
pub struct Services {
    pub settings: watch::Sender<Settings>,
    pub control: Control,
    pub tokens: Tokens,
    pub named_tokens: NamedTokens,
    pub sessions: Sessions,
    pub trail: Trail,
    pub usage: Reports,
    pub telemetry: Telemetry,
    pub artifacts: Part<dyn Artifacts>,
    pub logs: Part<dyn Logs>,
    pub log_growth: Signals<(ContainerId, Stream)>,
    pub histories: Part<dyn Histories>,
    pub backups: Part<dyn Backups>,
    pub roster: Part<dyn Roster>,
    pub lease: Lease,
    pub agents: Arc<AgentLauncher>,
    pub agent_accounts: Option<AgentAccounts>,
    pub pod_addresses: Option<PodAddresses>,
    pub gateway: connect::Gateway,
    pub line_indexes: livy::LineIndexes,
    pub address: SocketAddr,
    pub data: PathBuf,
}

impl Services {
    pub fn config(&self) -> Arc<Config> {
        self.settings.borrow().config.clone()
    }
}

type Shared = Arc<Services>;

#[derive(OpenApi)]
#[openapi(info(title = "Stokehold"), security(("token" = [])), components(schemas(Stream, usage::Format)))]
struct Document;

pub fn router(services: Shared) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(submit::submit, applications::list))
        .routes(routes!(applications::show))
        .routes(routes!(applications::cancel))
        .routes(routes!(applications::wish))
        .routes(routes!(submit::rerun))
        .routes(routes!(schedules::list_schedules))
        .routes(routes!(schedules::show_schedule, schedules::put_schedule, schedules::delete_schedule))
        .routes(routes!(schedules::pause_schedule))
        .routes(routes!(schedules::resume_schedule))
        .routes(routes!(schedules::run_schedule))
        .routes(routes!(schedules::backfill_schedule))
        .routes(routes!(drivers::attach))
        .routes(routes!(logs::read))
        .routes(
            routes!(history::show_history, history::report_history)
                .layer(DefaultBodyLimit::max(history::MAX_REPORT_BYTES)),
        )
        .routes(routes!(events::list_events))
        .routes(routes!(history::list_jobs))
        .routes(routes!(history::show_job))
        .routes(routes!(history::list_stages))
        .routes(routes!(history::show_stage))
        .routes(routes!(history::list_tasks))
        .routes(routes!(artifacts::upload))
        .routes(routes!(artifacts::download))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::report))
        .routes(routes!(nodes::list_queues))
        .routes(routes!(managers::list_managers))
        .routes(routes!(nodes::drain, nodes::undrain))
        .routes(routes!(tokens::create_token, tokens::list_tokens))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(tokens::session, tokens::sign_out))
        .routes(routes!(audit::list_audit))
        .routes(routes!(usage::list_usage))
        .routes(routes!(backup::backup))
        .routes(routes!(containers::claim))
        .routes(routes!(containers::heartbeat))
        .routes(routes!(containers::connect_port))
        .routes(routes!(containers::exit))
        .routes(routes!(logs::append))
        .merge(livy::router())
        .split_for_parts();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", scheme);
    let document = Arc::new(document);
    router
        .merge(pages::router(services.clone()))
        .route("/spark.connect.SparkConnectService/{method}", post(connect::call))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::metrics))
        .route("/api/openapi.json", get(async move || Json(&*document).into_response()))
        .fallback(async |method: Method, uri: Uri| {
            (StatusCode::NOT_FOUND, format!("there is no route {method} {}", uri.path()))
        })
        .layer(middleware::from_fn_with_state(services.clone(), around::every_route))
        // Outside that layer, since what a program answers must not be taken for ours.
        .merge(driver_ui::router())
        .with_state(services)
}

/// Ready means that the control loop answers.
async fn ready(State(services): State<Shared>) -> error::ApiResult<&'static str> {
    Ok(services.control.ask(Query::Ping).await.map(|()| "ok\n")?)
}
