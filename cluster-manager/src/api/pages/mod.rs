//! Pages for people, drawn on the server from what the REST API shows, with nothing fetched from elsewhere.

mod application;
mod audit;
mod cluster;
mod dag;
mod figures;
mod findings;
mod frame;
mod heading;
mod links;
mod logs;
mod schedules;
mod session;
mod sign_in;
mod sign_on;
mod sizing;
mod terminal;
mod timeline;
mod usage;
mod work;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};

use super::{Shared, driver_ui};
pub use frame::Visit;
pub use session::Sessions;

/// Each with its path and its type.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/pages.css", "text/css; charset=utf-8", include_str!("../../../assets/pages.css")),
    ("/assets/pages.js", "text/javascript; charset=utf-8", include_str!("../../../assets/pages.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
];

pub fn router(services: Shared) -> Router<Shared> {
    let pages = Router::new()
        .route("/", get(cluster::applications))
        .route("/nodes", get(cluster::nodes))
        .route("/queues", get(cluster::queues))
        .route("/schedules", get(schedules::list).post(schedules::create))
        .route("/schedules/{name}", get(schedules::show).post(schedules::act))
        .route("/usage", get(usage::show))
        .route("/audit", get(audit::show))
        .route("/sign-on", get(sign_on::begin))
        .route("/signed-on", get(sign_on::finish))
        .route("/terminal", get(terminal::ask).post(terminal::allow))
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/applications/{id}", get(application::overview))
        .route("/applications/{id}/executors", get(application::executors))
        .route("/applications/{id}/events", get(application::events))
        .route("/applications/{id}/logs", get(logs::show))
        .route("/applications/{id}/usage", get(sizing::show))
        .route("/applications/{id}/ui", get(driver_ui::open))
        .route("/applications/{id}/spec", get(application::spec))
        .route("/applications/{id}/cancel", post(application::cancel))
        .route("/applications/{id}/jobs", get(work::jobs))
        .route("/applications/{id}/jobs/{job}", get(work::job))
        .route("/applications/{id}/stages", get(work::stages))
        .route("/applications/{id}/stages/{stage}", get(work::stage))
        .route("/applications/{id}/tasks", get(work::tasks))
        .route_layer(axum::middleware::map_request_with_state(services, frame::for_forms));
    ASSETS.into_iter().fold(pages, |router, (path, kind, content)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=86400")];
        router.route(path, get(async move || (headers, content)))
    })
}
