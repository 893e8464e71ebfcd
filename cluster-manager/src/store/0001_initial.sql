CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

-- AUTOINCREMENT remembers the highest id even after its row is deleted.
CREATE TABLE applications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    idempotency_key TEXT UNIQUE,
    state TEXT NOT NULL,
    record TEXT NOT NULL
) STRICT;

CREATE INDEX applications_by_state ON applications (state, id);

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
