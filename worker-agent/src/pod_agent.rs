//! The agent on Kubernetes. The kubelet runs the containers there, so it only heartbeats, caches and keeps.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use stokehold_folders::{DataFolder, read_token};
use stokehold_protocol::{Backoff, Client, NodeName, NodeReport, Platform};
use tokio::net::TcpListener;

use crate::cache;
use crate::keeper::{self, Keeper};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The manager
    #[arg(long)]
    url: String,
    /// The service account's token, which Kubernetes renews
    #[arg(long)]
    token_file: PathBuf,
    /// The node
    #[arg(long)]
    name: NodeName,
    /// The pod's address
    #[arg(long)]
    ip: IpAddr,
    /// The port to serve on
    #[arg(long)]
    port: u16,
    /// Where to keep artifacts and shuffle files
    #[arg(long)]
    data: PathBuf,
    #[command(flatten)]
    keeper: keeper::Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (data, manager) = (DataFolder::lock(&options.data)?, Client::new(&options.url, "")?);
    let keeper = Keeper::open(&manager, &data, &options.keeper)?;
    let address = SocketAddr::new(options.ip, options.port);
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let agent_url = format!("http://{}", listener.local_addr()?);
    keeper.serve(listener, cache::router(&manager, &data, None)?);
    let mut report = NodeReport {
        // Kubernetes vouches for the name, and the next pod on this node must be able to take it over at once.
        identity: "kubernetes".to_owned(),
        host: options.ip.to_string(),
        manager_host: None,
        agent_url,
        keeper_port: Some(options.port),
        keeper_key: Some(keeper.pin()),
        kept: Vec::new(),
        platform: Platform::current(),
        capacity: Default::default(),
        labels: Default::default(),
        limits_enforced: true,
        // The kubelet watches the disk, and taints the node.
        short_of_disk: false,
        containers: Vec::new(),
        ended: Vec::new(),
        leaving: false,
        wait: false,
    };
    let (mut backoff, mut trouble) = (Backoff::default(), None);
    loop {
        let token = read_token(&options.token_file).context("cannot read the token")?;
        report.kept = keeper.applications();
        let outcome = manager.with_token(&token).report_node(&options.name, &report).await;
        outcome.iter().for_each(|orders| keeper.forget(&orders.forget));
        match outcome.as_ref().map_err(ToString::to_string) {
            Ok(_) if report.wait => {}
            Ok(_) => {
                tracing::info!("joined as {}", options.name);
                (backoff, trouble) = (Backoff::default(), None);
            }
            Err(error) => {
                if trouble.as_ref() != Some(&error) {
                    tracing::warn!("{}; still trying", trouble.insert(error));
                }
                backoff.pause().await;
            }
        }
        report.wait = outcome.is_ok();
    }
}
