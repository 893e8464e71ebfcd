//! Asking an OpenID Connect provider who somebody is, by the authorization code flow with PKCE.

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm,
    CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const SECRET_VARIABLE: &str = "STOKE_SIGN_ON_SECRET";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAME_CHARS: usize = 100;

/// The `signOn` part of the settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SignOn {
    issuer: IssuerUrl,
    client_id: String,
    /// Where browsers reach the manager's pages.
    url: Url,
    #[serde(default = "usual_scopes")]
    scopes: Vec<String>,
    name_claim: Option<String>,
    groups_claim: Option<String>,
    /// The groups whose members are admins.
    #[serde(default)]
    pub admins: Vec<String>,
}

fn usual_scopes() -> Vec<String> {
    vec!["email".to_owned(), "profile".to_owned()]
}

/// What a browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

#[derive(Debug, PartialEq)]
pub struct Person {
    pub name: String,
    pub subject: String,
    pub groups: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct AnyClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for AnyClaims {}

type Discovered =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

impl SignOn {
    pub fn check(&self) -> anyhow::Result<()> {
        let (issuer, url) = (self.issuer.url(), &self.url);
        let is_local = matches!(issuer.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let is_safe = issuer.scheme() == "https" || issuer.scheme() == "http" && is_local;
        ensure!(is_safe, "signOn.issuer: must be an https URL, unless the provider is on this machine");
        let is_plain = matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none();
        ensure!(
            is_plain,
            "signOn.url: must be where browsers reach the manager, such as https://stokehold.example.com"
        );
        ensure!(!self.client_id.trim().is_empty(), "signOn.clientId: must not be empty");
        Ok(())
    }

    /// One of the manager's pages, as browsers reach it.
    pub fn page(&self, name: &str) -> String {
        format!("{}/{name}", self.url.as_str().trim_end_matches('/'))
    }

    /// Whether a person's subject is of this provider, and not of one that the settings named before.
    pub fn has_issued(&self, subject: &str) -> bool {
        subject.split_once(' ').is_some_and(|(issuer, _)| issuer == *self.issuer)
    }

    pub fn is_over_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Where to send a browser.
    pub async fn begin(&self) -> anyhow::Result<(Url, Attempt)> {
        let ((client, _), (challenge, verifier)) = (self.discover().await?, PkceCodeChallenge::new_random_sha256());
        let (url, state, nonce) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.scopes.iter().filter(|scope| *scope != "openid").cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, Attempt { state: state.into_secret(), nonce, verifier }))
    }

    /// Who has come back with this code.
    pub async fn finish(&self, attempt: Attempt, code: String) -> anyhow::Result<Person> {
        let (client, http) = self.discover().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code))?.set_pkce_verifier(attempt.verifier);
        let granted = exchange.request_async(&http).await.context("the provider gave no token")?;
        // Read again, since the client's own type drops the claims that the standard does not name.
        let token: IdToken<AnyClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm> =
            granted.id_token().context("the provider gave no ID token")?.to_string().parse()?;
        let verified =
            token.claims(&client.id_token_verifier(), &attempt.nonce).context("the ID token is not valid")?;
        let mut claims = vec![serde_json::to_value(verified)?];
        let wanted = [self.name_claim(), self.groups_claim()].into_iter();
        let mut wanted = wanted.chain((self.name_claim() == "email").then_some("email_verified"));
        let is_lacking = wanted.any(|name| claim(&claims, name).is_none());
        if is_lacking
            && let Ok(ask) = client.user_info(granted.access_token().clone(), Some(verified.subject().clone()))
        {
            let more: UserInfoClaims<AnyClaims, CoreGenderClaim> =
                ask.request_async(&http).await.context("the provider gave no user info")?;
            claims.push(serde_json::to_value(more)?);
        }
        self.person_in(&claims, verified.subject())
    }

    fn name_claim(&self) -> &str {
        self.name_claim.as_deref().unwrap_or("email")
    }

    fn groups_claim(&self) -> &str {
        self.groups_claim.as_deref().unwrap_or("groups")
    }

    fn person_in(&self, claims: &[Value], subject: &str) -> anyhow::Result<Person> {
        let wanted = self.name_claim();
        let name = claim(claims, wanted).and_then(Value::as_str);
        let name =
            name.ok_or_else(|| anyhow!("the provider sent no {wanted}; see signOn.nameClaim and signOn.scopes"))?;
        let is_doubted = wanted == "email" && claim(claims, "email_verified") == Some(&Value::Bool(false));
        ensure!(!is_doubted, "the provider has not verified the address {name}");
        let is_word = !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/');
        let fits = is_word && (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.ends_with("@kubernetes");
        ensure!(fits, "{name:?} cannot be a name: that is up to 100 characters, with no space or slash");
        let groups = match claim(claims, self.groups_claim()) {
            None => Vec::new(),
            Some(Value::String(group)) => vec![group.clone()],
            Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            Some(_) => bail!("the claim {} is not a list of groups; see signOn.groupsClaim", self.groups_claim()),
        };
        Ok(Person { name: name.to_owned(), subject: format!("{} {subject}", *self.issuer), groups })
    }

    /// Asked anew each time, so that the provider can change its keys whenever it likes.
    async fn discover(&self) -> anyhow::Result<(Discovered, Http)> {
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(CALL_TIMEOUT);
        if self.issuer.url().scheme() == "http" {
            http = http.no_proxy().tls_certs_only([]);
        }
        let http = Http(http.build()?);
        let provider = CoreProviderMetadata::discover_async(self.issuer.clone(), &http).await;
        let provider = provider.with_context(|| format!("cannot use the provider at {}", *self.issuer))?;
        let secret = std::env::var(SECRET_VARIABLE).ok().map(|secret| secret.trim().to_owned());
        let secret = secret.filter(|secret| !secret.is_empty()).map(ClientSecret::new);
        let client = CoreClient::from_provider_metadata(provider, ClientId::new(self.client_id.clone()), secret);
        Ok((client.set_redirect_uri(RedirectUrl::new(self.page("signed-on"))?), http))
    }
}

/// A claim by its name, or by a path such as `realm_access.roles`, from the first of `claims` that has it.
fn claim<'a>(claims: &'a [Value], name: &str) -> Option<&'a Value> {
    let within =
        |all: &'a Value| all.get(name).or_else(|| name.split('.').try_fold(all, |value, part| value.get(part)));
    claims.iter().filter_map(within).find(|value| !value.is_null())
}

struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = reqwest::Error;
    type Future = Pin<Box<dyn Future<Output = reqwest::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let reply = self.0.execute(request.try_into()?).await?;
            let (status, headers) = (reply.status(), reply.headers().clone());
            let mut response = HttpResponse::new(reply.bytes().await?.into());
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_person_is_read_from_the_claims_that_the_settings_name() {
        let read = |groups_claim: &str, claims: Value| {
            let settings =
                json!({"issuer": "https://id", "clientId": "c", "url": "https://s", "groupsClaim": groups_claim});
            let claims = [json!({"sub": "7"}), claims];
            serde_json::from_value::<SignOn>(settings).unwrap().person_in(&claims, "7").map_err(|it| it.to_string())
        };
        let ann =
            || Ok(Person { name: "ann+x@a.io".into(), subject: "https://id 7".into(), groups: vec!["etl".into()] });
        assert_eq!(read("groups", json!({"email": "ann+x@a.io", "groups": "etl"})), ann());
        assert_eq!(read("realm.roles", json!({"email": "ann+x@a.io", "realm": {"roles": ["etl"]}})), ann());
        assert_eq!(read("https://a.io/groups", json!({"email": "ann+x@a.io", "https://a.io/groups": ["etl"]})), ann());
        for (claims, problem) in [
            (json!({}), "sent no email"),
            (json!({"email": "ann@a.io", "email_verified": false}), "has not verified"),
            (json!({"email": "the schedule nightly"}), "cannot be a name"),
            (json!({"email": "team@kubernetes"}), "cannot be a name"),
            (json!({"email": "ann@a.io", "groups": 3}), "not a list of groups"),
        ] {
            assert!(read("groups", claims).unwrap_err().contains(problem), "{problem}");
        }
    }
}
