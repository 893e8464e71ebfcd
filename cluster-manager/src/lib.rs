//! Stokehold's cluster manager.
