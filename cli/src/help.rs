//! The examples that end each command's help, and shell completions.

use std::io::Write;

use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::args::Cli;

/// For each command, lines to type and what they do.
const EXAMPLES: &[(&str, &[(&str, &str)])] = &[
    (
        "run",
        &[
            ("stoke run --example wordcount -- README.md", "Count words"),
            ("stoke run --executors 2..8 --executor-memory 4Gi ./my-job -- in out", "Your own program"),
            ("stoke run --executors 0 ./backup.sh", "A script that needs no executors"),
        ],
    ),
    (
        "submit",
        &[
            ("stoke submit --name nightly --timeout 2h ./my-job", "Print the id, and leave it running"),
            ("stoke submit --spec nightly.yaml ./my-job", "Take the settings from a file"),
        ],
    ),
    ("status", &[("stoke status app-17", "Why it waits or failed"), ("stoke status app-17 --json", "For scripts")]),
    (
        "logs",
        &[
            ("stoke logs app-17 --follow", "The driver's output, until it ends"),
            ("stoke logs app-17 --container app-17-1-2 --stream stderr", "An executor's errors"),
        ],
    ),
    ("wait", &[("stoke wait app-17", "Print its final state")]),
    ("cancel", &[("stoke cancel app-17", "Stop its driver and executors")]),
    ("rerun", &[("stoke rerun app-17", "Once more, for the same due time")]),
    (
        "schedule",
        &[
            ("stoke schedule create nightly --cron @daily --overlap skip ./my-job", "Every midnight in UTC"),
            ("stoke schedule backfill nightly --from 2026-03-01 --to 2026-03-07", "A week once more"),
        ],
    ),
    ("list", &[("stoke list --state failed --limit 10", "The last ten failures")]),
    ("nodes", &[("stoke nodes --json", "Every node, for scripts")]),
    ("managers", &[("stoke managers", "Who leads, and who stands by")]),
    ("queues", &[("stoke queues --json", "Every queue, for scripts")]),
    (
        "drain",
        &[
            ("stoke drain worker-3", "Empty a node, and wait until it is"),
            ("stoke drain worker-3 --undo", "Open it again"),
        ],
    ),
    ("token", &[("stoke token create etl --queue batch", "A user's token, for one queue")]),
    ("login", &[("stoke login --url https://stokehold.example.com", "Show a link, and wait until it has been opened")]),
    ("logout", &[("stoke logout", "End the session with the manager in STOKE_URL")]),
    ("audit", &[("stoke audit --target app-17", "Who submitted it, and who cancelled it")]),
    ("usage", &[("stoke usage --from 2026-03-01 --to 2026-03-31 --by label:team --csv", "A month, for a spreadsheet")]),
    ("example", &[("stoke example wordcount README.md", "Count words without a cluster")]),
    ("local", &[("stoke local --nodes 3 --data cluster", "Three nodes, with a history that outlasts them")]),
    ("manager", &[("stoke manager --listen 0.0.0.0:7337 --config manager.yaml", "Let other hosts join")]),
    ("check", &[("stoke check manager.yaml", "Exit with 0 if a manager would take it, else with 1")]),
    ("agent", &[("stoke agent --url http://manager:7337 --token-file token --cpu 8", "Offer eight cores")]),
    (
        "completions",
        &[
            ("stoke completions bash", "Save it as ~/.local/share/bash-completion/completions/stoke"),
            ("stoke completions zsh", "Save it as _stoke, in a folder of $fpath"),
            ("stoke completions fish", "Save it as ~/.config/fish/completions/stoke.fish"),
        ],
    ),
];

/// Reads the command line, or prints help or a mistake and exits.
pub fn parse() -> Cli {
    let mut command = Cli::command();
    for (name, examples) in EXAMPLES {
        let examples: Vec<_> = examples.iter().map(|(line, effect)| format!("  # {effect}\n  {line}")).collect();
        command = command.mut_subcommand(name, |sub| sub.after_help(format!("Examples:\n{}", examples.join("\n\n"))));
    }
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    // The generator would offer the hidden commands too.
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("stoke").version(stokehold_protocol::VERSION).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "stoke", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_example_is_a_valid_use_of_its_command() {
        for (name, examples) in EXAMPLES {
            for (line, _) in *examples {
                assert!(line.starts_with(&format!("stoke {name}")), "{line}");
                assert_eq!(Cli::try_parse_from(line.split(' ')).err().map(|error| error.to_string()), None);
            }
        }
    }
}
