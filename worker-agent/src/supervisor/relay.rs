//! One URL for a program whose node knows several managers. The supervisor serves it on loopback, so it lasts as long
//! as the program does, and passes each request to the manager that its own heartbeats reach.

use std::net::Ipv4Addr;

use axum::Router;
use axum::extract::Request;
use stokehold_protocol::server::{self, Encryption};
use stokehold_protocol::{Client, Pass};
use tokio::net::TcpListener;

/// What the program gets as `STOKE_URL`.
pub async fn url_for_program(manager: &Client) -> std::io::Result<String> {
    if let [only] = manager.urls() {
        return Ok(only.clone());
    }
    let (listener, manager) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, manager.clone());
    let url = format!("http://{}", listener.local_addr()?);
    let pass_on = async move |mut request: Request| {
        request.extensions().get().into_iter().for_each(Pass::grant);
        request.headers_mut().remove(axum::http::header::HOST);
        manager.relay(request).await.unwrap_or_else(server::unavailable)
    };
    tokio::spawn(server::serve(listener, Router::new().fallback(pass_on), Encryption::None));
    Ok(url)
}
