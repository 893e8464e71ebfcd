//! What is sent to a manager, and what it replies.

use super::*;

#[derive(Clone)]
pub enum Message {
    /// An agent's report. Only an agent that takes orders numbers its reports.
    Node {
        short_of_disk: bool,
        number: u64,
    },
    /// The number is the supervisor's, of which a container may have several.
    Claim(ContainerId, usize),
    Heartbeat(ContainerId, usize),
    Exit(ContainerId, usize, i32),
    Wish(ContainerId, Wish),
    Submit(Box<Submission>),
    Cancel(AppId),
    /// Closes the node that it is sent from, or opens it again.
    Drain(bool),
}

/// A message with the tick in which it arrives, and its node.
pub type Envelope = (u64, usize, Message);

pub enum Reply {
    /// What the supervisor with that number is to do next.
    Supervisor(usize, Stage),
    /// To the report with that number. The launcher fills in the containers, once the turn is stored.
    Orders { node: usize, number: u64, containers: BTreeSet<ContainerId> },
    /// To the submission with that key. A driver outside the cluster then starts, on the network of `node`.
    Accepted { id: AppId, key: Option<String>, outside_driver: Option<ContainerId>, node: usize },
}

/// Applies the messages of one turn. `cores` is what each node has.
pub fn hear_all(cluster: &mut Cluster, batch: &[Envelope], cores: &[u64], now: Time) -> Vec<Reply> {
    batch.iter().filter_map(|(_, from, message)| hear(cluster, *from, cores[*from], message, now)).collect()
}

fn hear(cluster: &mut Cluster, from: usize, cores: u64, message: &Message, now: Time) -> Option<Reply> {
    match *message {
        Message::Node { short_of_disk, number } => {
            let report = NodeReport { short_of_disk, ..report_of(&node(from), cores) };
            cluster.at(now).report_node(&node(from), report).ok()?;
            Some(Reply::Orders { node: from, number, containers: BTreeSet::new() })
        }
        Message::Claim(id, at) => {
            let next = cluster.at(now).claim(id, at.to_string()).map_or(Stage::Gone, |()| Stage::Running(0));
            Some(Reply::Supervisor(at, next))
        }
        Message::Heartbeat(id, at) => match cluster.at(now).heartbeat(id, Some(1)) {
            Ok(()) => cluster.container(id)?.stop.is_some().then_some(Reply::Supervisor(at, Stage::Reporting(143))),
            Err(_) => Some(Reply::Supervisor(at, Stage::Gone)),
        },
        Message::Exit(id, at, code) => {
            cluster.at(now).end_container(id, exited(code), Death::Confirmed);
            Some(Reply::Supervisor(at, Stage::Gone))
        }
        Message::Wish(driver, ref wish) => cluster.at(now).wish(driver, wish.clone()).ok().and(None),
        Message::Submit(ref submission) => {
            // It may be over its queue's cap.
            let id = cluster.at(now).submit((**submission).clone()).ok()?;
            let outside_driver = cluster.books[id].driver().filter(|driver| driver.external).map(|driver| driver.id);
            Some(Reply::Accepted { id, key: submission.idempotency_key.clone(), outside_driver, node: from })
        }
        Message::Cancel(id) => {
            cluster.at(now).cancel(id, "ann");
            None
        }
        Message::Drain(draining) => {
            cluster.at(now).drain(&node(from), draining);
            None
        }
    }
}
