//! Ids, quantities, wire types and the HTTP client of Stokehold.
