//! Jobs that are larger than their memory.
