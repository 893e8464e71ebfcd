//! Applications whose driver runs outside the cluster.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use stokehold_protocol::{Attachment, Cpu, ErrorBody, Memory, ProgramFormat, Spec};

use super::access::Contributor;
use super::error::ApiResult;
use super::{Shared, submit};
use crate::submission;

/// Queues an application whose driver is the caller, which then heartbeats and reports its end as a supervisor does.
#[utoipa::path(post, path = "/api/v1/drivers", operation_id = "attach_driver", request_body = Spec,
    responses((status = 201, body = Attachment), (status = "4XX", body = ErrorBody)))]
pub async fn attach(
    Contributor(owner): Contributor,
    State(services): State<Shared>,
    body: Body,
) -> ApiResult<(StatusCode, Json<Attachment>)> {
    let spec = Spec::from_json(&submit::read_json_body(body.into_data_stream()).await?)?;
    let format = submit::program_format(&services, &spec, None).await?.unwrap_or(ProgramFormat::Unseen);
    let mut submission = submission::prepare(&services.config(), spec, None, format, &owner.into())?;
    submission.external = true;
    let spec = &mut submission.spec;
    spec.driver = Default::default();
    (spec.driver.cpu, spec.driver.memory, spec.max_attempts) = (Some(Cpu(0)), Some(Memory(0)), None);

    let spec = spec.clone();
    let container =
        services.control.submit(submission).await?.containers.first().expect("it starts with its driver").id;
    let attachment = Attachment {
        container,
        token: services.tokens.container(container),
        secret: services.tokens.app_secret(container),
        executor_resources: spec.executor_resources(),
        min_executors: spec.executors.min.unwrap_or(spec.executors.reserved()),
        max_executors: spec.executors.max,
        conf: spec.conf,
    };
    Ok((StatusCode::CREATED, Json(attachment)))
}
