//! Stokehold's node agent and container supervisor.
