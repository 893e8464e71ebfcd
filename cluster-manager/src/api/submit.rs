//! Submitting an application, as a form with its program or as a spec that names an artifact.

use std::error::Error;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::{Stream, StreamExt};
use stokehold_folders::Received;
use stokehold_manager_core::{PodTemplates, Submission};
use stokehold_protocol::{AppId, Application, ErrorBody, ProgramFormat, Runtime, Spec, SpecError};

use super::access::{Contributor, Manageable};
use super::artifacts::{check_stated_length, cut_off, receive};
use super::error::{ApiError, ApiResult, location};
use super::{Services, Shared, headroom};
use crate::spark_adapter;
use crate::submission::{self, Submitter};
use crate::tokens::Identity;

/// The parts of a multipart submission.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes the form in the OpenAPI document")]
struct Form {
    /// The program.
    #[schema(format = Binary)]
    file: String,
    spec: Option<Spec>,
}

/// Submits an application.
#[utoipa::path(post, path = "/api/v1/applications", operation_id = "submit_application",
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat returns the first application")),
    request_body(content((Spec = "application/json"), (Form = "multipart/form-data"))),
    responses((status = 201, body = Application), (status = "4XX", body = ErrorBody)))]
pub async fn submit(
    Contributor(owner): Contributor,
    State(services): State<Shared>,
    request: Request,
) -> ApiResult<impl IntoResponse> {
    let key = idempotency_key(request.headers())?;
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let (spec, upload) = if kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("multipart/")) {
        read_form(&services, request).await?
    } else {
        (Spec::from_json(&read_json_body(request.into_body().into_data_stream()).await?)?, None)
    };
    let app = accept(&services, owner, spec, upload, key).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, location(app.id))], Json(app)))
}

/// Checks a spec against its files, and queues it.
pub async fn accept(
    services: &Services,
    owner: Identity,
    spec: Spec,
    upload: Option<Received>,
    key: Option<String>,
) -> ApiResult<Application> {
    headroom::check_store(services)?;
    let submission = prepare(services, &owner.into(), spec, None, upload.as_ref()).await?;
    let submission = Submission { idempotency_key: key, ..submission };
    if let Some(upload) = upload {
        // A program is not kept for a submission that would be refused.
        services.control.check(&submission).await?;
        services.artifacts.call(|artifacts| artifacts.keep(upload)).await?;
    }
    Ok(services.control.submit(submission).await?)
}

/// Makes a submission of a spec, under the settings as they are now.
pub async fn prepare(
    services: &Services,
    submitter: &Submitter,
    spec: Spec,
    pods: Option<PodTemplates>,
    upload: Option<&Received>,
) -> ApiResult<Submission> {
    let problem =
        "no program was given; send it as the part `file` (curl -F file=@program) or name an artifact or a url";
    let format = program_format(services, &spec, upload).await?.ok_or_else(|| SpecError::new("artifact", problem))?;
    let mut submission = submission::prepare(&services.config(), spec, pods, format, submitter)?;
    if submission.spec.runtime == Some(Runtime::Spark) {
        submission.spec.files.push(spark_adapter::store(&spark_adapter::read().await?, &services.artifacts).await?);
    }
    Ok(submission)
}

/// Submits an application that has ended again, with the same spec, owner and due time.
#[utoipa::path(post, path = "/api/v1/applications/{id}/rerun", operation_id = "rerun_application",
    params(("id" = AppId, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat returns the first rerun")),
    responses((status = 201, body = Application), (status = "4XX", body = ErrorBody)))]
pub async fn rerun(
    Contributor(caller): Contributor,
    Manageable { id, .. }: Manageable,
    State(services): State<Shared>,
    headers: HeaderMap,
) -> ApiResult<(StatusCode, Json<Application>)> {
    headroom::check_store(&services)?;
    let (state, earlier) = (services.control.application(id).await?.state, services.control.submission(id).await?);
    let conflict = |problem| Err(ApiError::new(StatusCode::CONFLICT, format!("{id} cannot be run again: {problem}")));
    if !state.is_final() {
        return conflict(format!("it is still {state}; wait for it, or cancel it"));
    } else if earlier.external {
        return conflict("its driver ran outside the cluster".to_owned());
    } else if earlier.origin.is_connect_server {
        return conflict("it was a Spark Connect server, and its owner's next call starts another".to_owned());
    }
    for artifact in Vec::from_iter(earlier.spec.artifacts()) {
        if !services.artifacts.call(move |artifacts| artifacts.touch(artifact)).await? {
            return conflict(format!("retention has removed its file {artifact}; submit it anew"));
        }
    }
    // Keys belong to the owner, so a colleague's are set apart by a sign that no header's key can hold.
    let is_colleague = !caller.is_admin() && caller.name() != earlier.owner;
    let key =
        idempotency_key(&headers)?.map(|key| if is_colleague { format!("{} § {key}", caller.name()) } else { key });
    let submission = submission::again(&services.config(), id, &earlier, &caller.into())?;
    let submission = Submission { idempotency_key: key, ..submission };
    Ok((StatusCode::CREATED, Json(services.control.submit(submission).await?)))
}

/// Looks at the program, if the spec names one, and checks that all its artifacts exist.
pub async fn program_format(
    services: &Services,
    spec: &Spec,
    upload: Option<&Received>,
) -> ApiResult<Option<ProgramFormat>> {
    let files = spec.files.iter().enumerate();
    let files = files.filter_map(|(at, file)| Some((format!("files[{at}].artifact"), file.artifact?)));
    let named = spec.artifact.filter(|_| upload.is_none()).map(|artifact| ("artifact".to_owned(), artifact));
    for (field, id) in Vec::from_iter(named.into_iter().chain(files)) {
        if !services.artifacts.call(move |artifacts| artifacts.touch(id)).await? {
            return Err(SpecError::new(field, format!("there is no artifact {id}; upload it first")).into());
        }
    }
    Ok(match (upload, spec.artifact) {
        (Some(upload), _) => Some(stokehold_folders::program_format(&upload.path)?),
        (None, Some(id)) => Some(services.artifacts.call(move |artifacts| artifacts.program_format(id)).await?),
        (None, None) => spec.url.as_ref().map(|_| ProgramFormat::Unseen),
    })
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, SpecError> {
    let Some(value) = headers.get("Idempotency-Key") else { return Ok(None) };
    match value.to_str() {
        Ok(key) if (1..=255).contains(&key.len()) => Ok(Some(key.to_owned())),
        _ => Err(SpecError::new("Idempotency-Key", "must be 1 to 255 ASCII characters")),
    }
}

async fn read_form(services: &Services, mut request: Request) -> ApiResult<(Spec, Option<Received>)> {
    check_stated_length(request.headers(), services.config().max_artifact_size, 2 * Spec::MAX_BYTES as u64)?;
    let limit = services.config().max_artifact_size.0.saturating_add(2 * Spec::MAX_BYTES as u64);
    DefaultBodyLimit::max(limit.try_into().unwrap_or(usize::MAX)).apply(&mut request);
    let form = Multipart::from_request(request, &()).await;
    let mut form = form.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;

    let (mut spec, mut upload) = (None, None);
    while let Some(part) = form.next_field().await.map_err(|error| cut_off(&error))? {
        match part.name().unwrap_or_default() {
            "spec" if spec.is_none() => spec = Some(Spec::from_json(&read_json_body(part).await?)?),
            "file" if upload.is_none() => {
                let name = part.file_name().and_then(|path| path.rsplit(['/', '\\']).next()).map(str::to_owned);
                upload = Some((name.filter(|name| !name.is_empty()), receive(services, part).await?));
            }
            name @ ("spec" | "file") => return Err(SpecError::new(name, "the form has this part twice").into()),
            name => return Err(SpecError::new(name, "unknown part, expected `file` or `spec`").into()),
        }
    }
    let mut spec: Spec = spec.unwrap_or_default();
    let Some((name, upload)) = upload else { return Ok((spec, None)) };
    if spec.artifact.replace(upload.artifact.id).is_some_and(|named| named != upload.artifact.id) {
        return Err(SpecError::new("artifact", "names another program than the part `file`").into());
    }
    spec.file_name = spec.file_name.or(name);
    Ok((spec, Some(upload)))
}

pub async fn read_json_body<E: Error + 'static>(
    mut pieces: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> ApiResult<Vec<u8>> {
    let mut json = Vec::new();
    while let Some(piece) = pieces.next().await {
        json.extend(piece.map_err(|error| cut_off(&error))?);
        if json.len() > Spec::MAX_BYTES {
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "spec: is larger than the limit of 1Mi"));
        }
    }
    Ok(json)
}
