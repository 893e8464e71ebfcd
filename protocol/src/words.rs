//! States, roles and the like, each of which is one word on the wire.

use serde::{Deserialize, Serialize};

/// Declares an enum whose variants are shown as they are written on the wire.
///
/// The words are `tt`s because utoipa overlooks a rename that was matched as a `literal`.
macro_rules! word_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:tt),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|word| word.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| crate::ParseError::new(text, concat!("one of:", $(" ", $word),+)))
            }
        }
    };
}

pub(crate) use word_enum;

word_enum! {
    /// Where an application is in its life. The last three never change, and show only once its logs are complete.
    AppState {
        Queued = "queued",
        Starting = "starting",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl AppState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

word_enum! {
    /// What a container is for.
    Role { Driver = "driver", Executor = "executor" }
}

impl Role {
    /// How a sentence about an application names one such container.
    pub fn one(self) -> &'static str {
        if self == Self::Driver { "its driver" } else { "an executor" }
    }
}

word_enum! {
    /// Where a container is in its life.
    ContainerState {
        /// Its room is booked, and its program has not started yet.
        Starting = "starting",
        Running = "running",
        Stopping = "stopping",
        Ended = "ended",
    }
}

word_enum! {
    /// Whether a node takes new containers.
    NodeState { Ready = "ready", Cordoned = "cordoned", Draining = "draining", Lost = "lost" }
}

word_enum! {
    /// Which application of a queue gets the next executor, among those of equal priority.
    QueueOrder {
        /// The one that holds least.
        Fair = "fair",
        /// The oldest.
        Fifo = "fifo",
    }
}
