//! Prometheus metrics, read off the state at each scrape.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use stokehold_protocol::{AppState, NodeState, Resources};

use super::Shared;
use super::access::Admin;
use super::error::ApiResult;
use crate::control;

type ByState = Family<[(&'static str, &'static str); 1], Gauge<f64, AtomicU64>>;

pub async fn metrics(_: Admin, State(services): State<Shared>) -> ApiResult<impl IntoResponse> {
    let registry = services.control.read(measure).await?;
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

fn measure(state: &control::State) -> Registry {
    let mut registry = Registry::with_prefix("stokehold");
    let mut gauge = |name: &str, help: &str, values: Vec<(&'static str, f64)>| {
        let family = ByState::default();
        for (state, value) in values {
            family.get_or_create(&[("state", state)]).set(value);
        }
        registry.register(name, help, family);
    };
    let nodes: Vec<_> = state.cluster.show_nodes(None, state.now).collect();
    let apps_in = |wanted: &AppState| state.cluster.apps().filter(|app| app.state() == *wanted).count() as f64;
    let nodes_in = |wanted: &NodeState| nodes.iter().filter(|node| node.state == *wanted).count() as f64;
    let unfinished = AppState::ALL.iter().filter(|state| !state.is_final());
    gauge("applications", "Unfinished applications", unfinished.map(|s| (s.as_str(), apps_in(s))).collect());
    gauge("nodes", "Known nodes", NodeState::ALL.iter().map(|s| (s.as_str(), nodes_in(s))).collect());

    let booked: Resources = nodes.iter().map(|node| &node.booked).sum();
    let ready = nodes.iter().filter(|node| node.state == NodeState::Ready);
    let room = [("booked", booked), ("free", ready.map(|node| &node.capacity - &node.booked).sum())];
    gauge("cpu_cores", "The nodes' CPU", room.clone().map(|(state, size)| (state, size.cpu.0 as f64 / 1000.0)).into());
    gauge("memory_bytes", "The nodes' memory", room.map(|(state, size)| (state, size.memory.0 as f64)).into());
    registry
}
