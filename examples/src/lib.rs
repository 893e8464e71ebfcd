//! The applications bundled with Stokehold.
