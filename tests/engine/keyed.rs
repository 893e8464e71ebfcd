//! Every keyed operator against a plain model, with a budget that makes it spill.
