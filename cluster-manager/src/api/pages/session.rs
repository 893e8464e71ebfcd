//! What browsers hold: the cookie with a session's token, tickets in links, and the state of a sign-on. Each is
//! encrypted with an expiry.

use std::time::{Duration, SystemTime};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use stokehold_protocol::AppId;

const TICKET: Duration = Duration::from_secs(10 * 60);
const DRIVER_UI: Duration = Duration::from_secs(12 * 3600);
const SIGN_ON: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy)]
enum Purpose {
    Cookie,
    Ticket,
    SignOn,
    DriverUi,
}

pub struct Sessions {
    /// Browsers share cookies among the ports of a host, so each manager's has a name of its own.
    name: String,
    sealing: RandomizedNonceKey,
    signing: hmac::Key,
}

/// A request's valid cookie.
#[derive(Clone)]
pub struct Session {
    pub token: String,
    /// What the session's forms must send back. Other sites cannot read it.
    pub csrf: String,
}

impl Sessions {
    pub fn new(secret: &str) -> Self {
        let signing = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let name = format!("stokehold-{}", hex::encode(&hmac::sign(&signing, b"session name").as_ref()[..4]));
        let sealing = RandomizedNonceKey::new(&AES_256_GCM, hmac::sign(&signing, b"session key").as_ref());
        Self { name, sealing: sealing.expect("a SHA-256 tag is as long as an AES-256 key"), signing }
    }

    /// A `Set-Cookie` value. The session itself has the expiry.
    pub fn begin(&self, token: &str, secure: bool) -> String {
        self.set(Purpose::Cookie, token, u64::MAX, secure)
    }

    pub fn end(&self) -> String {
        Cookie::build(self.name_for(Purpose::Cookie)).removal().to_string()
    }

    pub fn find(&self, headers: &HeaderMap) -> Option<Session> {
        let token = self.get(Purpose::Cookie, headers)?;
        Some(Session { csrf: hex::encode(hmac::sign(&self.signing, format!("csrf {token}").as_bytes())), token })
    }

    /// A `Set-Cookie` value, for while the browser is at the provider.
    pub fn begin_sign_on(&self, state: &str, secure: bool) -> String {
        self.set(Purpose::SignOn, state, now() + SIGN_ON.as_secs(), secure)
    }

    pub fn end_sign_on(&self) -> String {
        Cookie::build(self.name_for(Purpose::SignOn)).removal().to_string()
    }

    pub fn find_sign_on(&self, headers: &HeaderMap) -> Option<String> {
        self.get(Purpose::SignOn, headers)
    }

    fn name_for(&self, purpose: Purpose) -> String {
        format!("{}{}", self.name, if let Purpose::SignOn = purpose { "-sign-on" } else { "" })
    }

    /// It names no path, so that it gets the prefix under which the browser sees the manager.
    fn set(&self, purpose: Purpose, text: &str, expiry: u64, secure: bool) -> String {
        let cookie = Cookie::build((self.name_for(purpose), self.seal(purpose, text, expiry)));
        cookie.http_only(true).same_site(SameSite::Lax).secure(secure).to_string()
    }

    fn get(&self, purpose: Purpose, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let (name, cookies) = (self.name_for(purpose), lines.flat_map(Cookie::split_parse).flatten());
        cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| self.open(purpose, cookie.value()))
    }

    /// Signs a browser in as `token` for the next few minutes, so that a link need not hold the token itself.
    pub fn ticket(&self, token: &str) -> String {
        self.seal(Purpose::Ticket, token, now() + TICKET.as_secs())
    }

    pub fn redeem(&self, ticket: &str) -> Option<String> {
        self.open(Purpose::Ticket, ticket)
    }

    /// Stands for `token` in the address of a driver's own pages, which that program can read.
    pub fn ui_ticket(&self, app: AppId, token: &str) -> String {
        self.seal(Purpose::DriverUi, &format!("{app} {token}"), now() + DRIVER_UI.as_secs())
    }

    pub fn redeem_ui_ticket(&self, ticket: &str) -> Option<(AppId, String)> {
        let text = self.open(Purpose::DriverUi, ticket)?;
        text.split_once(' ').and_then(|(app, token)| Some((app.parse().ok()?, token.to_owned())))
    }

    fn seal(&self, purpose: Purpose, token: &str, expiry: u64) -> String {
        let mut sealed = [&expiry.to_be_bytes(), token.as_bytes()].concat();
        let nonce = self.sealing.seal_in_place_append_tag(Aad::from([purpose as u8]), &mut sealed);
        BASE64_URL_SAFE_NO_PAD.encode([&nonce.expect("a token is not too long for AES").as_ref()[..], &sealed].concat())
    }

    fn open(&self, purpose: Purpose, text: &str) -> Option<String> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.sealing.open_in_place(Nonce::from(&*nonce), Aad::from([purpose as u8]), sealed).ok()?;
        let (expiry, token) = opened.split_first_chunk()?;
        String::from_utf8(token.to_vec()).ok().filter(|_| now() < u64::from_be_bytes(*expiry))
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_managers_unexpired_cookie_is_a_session() {
        let sessions = Sessions::new("secret");
        let token_in = |value: &str| {
            let line = format!("other=é; {}={value}", sessions.name).into_bytes().try_into().unwrap();
            sessions.find(&HeaderMap::from_iter([(header::COOKIE, line)])).map(|session| session.token)
        };
        let good = sessions.seal(Purpose::Cookie, "admin", now() + 60);
        assert_eq!(token_in(&good).as_deref(), Some("admin"));
        assert_eq!(token_in(&good[..good.len() - 4]), None);
        assert_eq!(token_in(&sessions.seal(Purpose::Cookie, "admin", now() - 1)), None);
        assert_eq!(token_in(&Sessions::new("other").seal(Purpose::Cookie, "admin", now() + 60)), None);
        assert_eq!(token_in(&sessions.ticket("admin")), None);
        assert_eq!(sessions.redeem(&good), None);
    }
}
