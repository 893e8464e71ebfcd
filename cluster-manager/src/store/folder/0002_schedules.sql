-- A definition can be large and seldom changes, while a schedule's progress changes with every run.
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    progress TEXT NOT NULL
) STRICT;

-- The calls of applications' webhooks.
CREATE TABLE deliveries (
    app INTEGER PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    -- When to try next, in milliseconds since 1970. Null once it has arrived or was given up.
    due INTEGER,
    record TEXT NOT NULL
) STRICT;

CREATE INDEX deliveries_by_due ON deliveries (due);
