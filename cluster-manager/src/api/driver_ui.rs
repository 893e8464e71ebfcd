//! Passing on a driver's own pages, such as Spark's UI.
//!
//! They are a program's, so they are served in a sandbox, where they have no origin and their requests carry no cookie.
//! In place of the cookie, their address holds a ticket that is good for one application's pages and nothing else.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use stokehold_protocol::{AppId, Application, Pass, root_cause};

use super::access::{Manageable, Readable, bearer_token, identify};
use super::error::{ApiError, ApiResult, Refused};
use super::whereabouts::{live_driver, server_pass, url_of};
use super::{Services, Shared, history, refusals};
use crate::store::Driver;
use crate::tokens::Caller;

/// What Spark is told to start its links with. They are made relative, since the manager may be below a prefix.
const ROOT: &str = "/stokehold-ui-root";
const LARGEST_PAGE: usize = 32 << 20;
const LARGEST_FORM: usize = 64 << 10;
const GUARDS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, "sandbox allow-scripts allow-forms allow-modals allow-downloads"),
    // A page with no origin is a stranger even to its own scripts and data.
    (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];
/// A page with no origin has no storage either, and Spark's scripts would stop at their first use of it.
const STORAGE: &str = "<script>for (const name of ['localStorage', 'sessionStorage']) { const all = new Map(); \
    Object.defineProperty(window, name, { value: { getItem: (key) => all.get(key) ?? null, \
    setItem: (key, value) => all.set(key, String(value)), removeItem: (key) => all.delete(key) } }); }</script>";

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    builder
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(60))
        .build()
        .expect("it loads nothing")
});

pub fn router() -> Router<Shared> {
    // A browser asks before it sends a header of a script's own, as jQuery's requests have.
    let preflight = async || (GUARDS, [(header::ACCESS_CONTROL_ALLOW_HEADERS, "*")], StatusCode::NO_CONTENT);
    let methods = get(show).post(show).options(preflight);
    Router::new().route("/ui/{ticket}/", methods.clone()).route("/ui/{ticket}/{*rest}", methods)
}

/// Sends a reader of an application to its driver's pages.
pub async fn open(Readable(id): Readable, State(services): State<Shared>, headers: HeaderMap) -> ApiResult<Redirect> {
    let (_, stated) = stated_url(&services, id).await?;
    let ticket = services.sessions.ui_ticket(id, bearer_token(&headers)?);
    let query = stated.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::to(&format!("../../ui/{ticket}{}{query}", stated.path())))
}

/// Whether the manager can pass on the pages at this URL. It cannot judge a certificate, or find a driver outside.
pub fn is_passed_on(url: &str, is_external: bool) -> bool {
    !is_external && url.starts_with("http:")
}

async fn stated_url(services: &Services, id: AppId) -> ApiResult<(Application, Url)> {
    let absent =
        || ApiError::new(StatusCode::NOT_FOUND, format!("{id} has no driver whose own pages can be shown here"));
    let (app, is_external) = (services.control.application(id).await?, services.control.submission(id).await?.external);
    let driver = Driver { app: id, attempt: live_driver(&app).ok_or_else(absent)?.id.attempt, has_ended: false };
    let url = history::read(services, driver, |reader| Ok(reader.summary()?.ui_url)).await?;
    Ok((app, url.filter(|url| is_passed_on(url, is_external)).and_then(|url| url.parse().ok()).ok_or_else(absent)?))
}

async fn show(State(services): State<Shared>, request: Request) -> Response {
    (GUARDS, pass_on(&services, request).await).into_response()
}

async fn pass_on(services: &Services, request: Request) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let (ticket, rest) = head.uri.path().trim_start_matches("/ui/").split_once('/').unwrap_or_default();
    let expired =
        || ApiError::new(StatusCode::UNAUTHORIZED, "this link has expired; open it again from the application's page");
    let (id, token) = services.sessions.redeem_ui_ticket(ticket).ok_or_else(expired)?;
    let caller = identify(services, &token, head.extensions.get())?;
    head.extensions.get().into_iter().for_each(Pass::grant);
    if let Err(refusal) = check(services, &caller, id, &head.method, rest).await {
        let response = refusal.into_response();
        if let Some(refused) =
            response.extensions().get::<Refused>().filter(|_| response.status() == StatusCode::FORBIDDEN)
        {
            // The request's own path holds the ticket.
            let request = format!("{} /applications/{id}/ui/{rest}", head.method);
            refusals::record(services, Some(caller.actor()), request, refused.clone()).await;
        }
        return Ok(response);
    }

    let (app, stated) = stated_url(services, id).await?;
    let driver = live_driver(&app).ok_or_else(expired)?;
    let server = url_of(services, &app, driver, stated.port_or_known_default().unwrap_or_default()).await?;
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut onward =
        CLIENT.request(head.method.clone(), format!("{server}/{rest}{query}")).header("X-Forwarded-Context", ROOT);
    onward = onward.headers(only(&head.headers, [header::ACCEPT, header::CONTENT_TYPE]));
    if services.control.submission(id).await?.origin.is_connect_server {
        onward = onward.header(header::AUTHORIZATION, server_pass(services, driver));
    }
    if head.method == Method::POST {
        let form = axum::body::to_bytes(body, LARGEST_FORM).await;
        onward = onward.body(form.map_err(|error| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, error))?);
    }
    let failed =
        |why: String| ApiError::new(StatusCode::BAD_GATEWAY, format!("cannot get the page from {}: {why}", driver.id));
    let reply = Response::from(onward.send().await.map_err(|error| failed(root_cause(&error)))?).map(Body::new);
    let up = format!(".{}", "/..".repeat(rest.matches('/').count()));
    rewrite(reply, &format!("{server}/{rest}"), &up).await.map_err(|error| failed(root_cause(&error)))
}

async fn check(services: &Services, caller: &Caller, id: AppId, method: &Method, page: &str) -> ApiResult<()> {
    Readable::check(caller, id, services).await?;
    let page = percent_decode_str(page).decode_utf8_lossy().to_lowercase();
    // Spark kills jobs and stages for a GET too.
    if !method.is_safe() || page.contains("kill") {
        Manageable::check(caller, id, services).await?;
    }
    if let Caller::Named(user) = caller
        && page.contains("environment")
        && !user.is_admin()
        && services.control.submission(id).await?.owner != user.name()
    {
        let problem = format!("the environment of {id} may hold secrets, so only its owner and admins see it");
        return Err(ApiError::new(StatusCode::FORBIDDEN, problem));
    }
    Ok(())
}

fn only<const N: usize>(headers: &HeaderMap, names: [HeaderName; N]) -> HeaderMap {
    names.into_iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}

/// `asked` is the URL that gave the reply, and `up` the way from there to the driver's first page.
async fn rewrite(reply: Response, asked: &str, up: &str) -> Result<Response, axum::Error> {
    let (head, body) = reply.into_parts();
    // Its other headers could set the manager's cookies, or loosen the sandbox.
    let mut headers = only(&head.headers, [header::CONTENT_TYPE, header::CONTENT_DISPOSITION]);
    let target = head.headers.get(header::LOCATION).and_then(|to| Url::parse(asked).ok()?.join(to.to_str().ok()?).ok());
    let location = target.and_then(|to| {
        let query = to.query().map(|query| format!("?{query}")).unwrap_or_default();
        HeaderValue::try_from(format!("{up}{}{query}", to.path().trim_start_matches(ROOT))).ok()
    });
    headers.extend(location.map(|location| (header::LOCATION, location)));
    if !headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        return Ok((head.status, headers, body).into_response());
    }
    let page = String::from_utf8_lossy(&axum::body::to_bytes(body, LARGEST_PAGE).await?).replace(ROOT, up);
    Ok((head.status, headers, page.replacen("<head>", &format!("<head>{STORAGE}"), 1)).into_response())
}
