CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

-- AUTOINCREMENT remembers the highest id even after its row is deleted.
CREATE TABLE applications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    idempotency_key TEXT,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    lower_name TEXT NOT NULL,
    record TEXT NOT NULL,
    ended_at INTEGER GENERATED ALWAYS AS (record ->> 'ended_at') VIRTUAL,
    UNIQUE (owner, idempotency_key)
) STRICT;

CREATE INDEX applications_by_state ON applications (state, id);
CREATE INDEX applications_by_owner ON applications (owner, id);
CREATE INDEX applications_by_end ON applications (ended_at);

-- Apart from `applications`, because a spec can be large and is written once.
CREATE TABLE submissions (
    app INTEGER PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE containers (
    app INTEGER NOT NULL REFERENCES applications ON DELETE CASCADE,
    position INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (app, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

-- Usage, which outlives the applications that caused it.
CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    record TEXT NOT NULL
) STRICT;
