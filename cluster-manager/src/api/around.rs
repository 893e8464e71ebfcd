//! What is done before and after every route.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::pages::Visit;
use super::refusals::Watch;
use super::{Shared, error, versions};

/// These steps are one layer, because every waiting heartbeat holds over a kilobyte for each layer.
pub async fn every_route(State(services): State<Shared>, mut request: Request, next: Next) -> Response {
    let visit = Visit::begin(&services, &mut request);
    let response = match versions::check(&request) {
        Err(too_new) => too_new.into_response(),
        Ok(other_version) => {
            let watch = Watch::over(&mut request);
            let response = next.run(request).await;
            watch.note_refusal(&services, response.status(), response.extensions().get()).await;
            versions::mention(other_version, error::as_json(response).await).await
        }
    };
    match visit {
        Some(visit) => Box::pin(visit.show_errors(&services, response)).await,
        None => response,
    }
}
