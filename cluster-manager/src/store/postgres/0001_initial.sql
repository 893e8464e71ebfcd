-- The records, as in a data folder's store.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE applications (
    id BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,
    idempotency_key TEXT,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    lower_name TEXT NOT NULL,
    record TEXT NOT NULL,
    -- A record may quote a program's NUL, which PostgreSQL's JSON refuses.
    ended_at BIGINT GENERATED ALWAYS AS ((replace(record, '\u0000', '\u0020')::json ->> 'ended_at')::bigint) STORED,
    UNIQUE (owner, idempotency_key)
);

CREATE INDEX applications_by_state ON applications (state, id);
CREATE INDEX applications_by_owner ON applications (owner, id);
CREATE INDEX applications_by_end ON applications (ended_at);

-- It remembers the highest id even after its row is deleted.
CREATE TABLE sequences (
    name TEXT PRIMARY KEY,
    seq BIGINT NOT NULL
);

CREATE FUNCTION note_id() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sequences VALUES (TG_TABLE_NAME, NEW.id)
    ON CONFLICT (name) DO UPDATE SET seq = excluded.seq WHERE sequences.seq < excluded.seq;
    RETURN NULL;
END
$$;
CREATE TRIGGER note_id AFTER INSERT ON applications FOR EACH ROW EXECUTE FUNCTION note_id();

-- SQLite's name for it.
CREATE FUNCTION instr(TEXT, TEXT) RETURNS INT LANGUAGE sql IMMUTABLE AS 'SELECT strpos($1, $2)';

CREATE TABLE submissions (
    app BIGINT PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    record TEXT NOT NULL
);

CREATE TABLE containers (
    app BIGINT NOT NULL REFERENCES applications ON DELETE CASCADE,
    position BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (app, position)
);

CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

CREATE TABLE tokens (
    name TEXT COLLATE "C" PRIMARY KEY,
    hash TEXT NOT NULL,
    record TEXT NOT NULL
);

-- Logs and artifacts are kept in pieces, each with the offset at which it starts.
CREATE TABLE logs (
    app BIGINT NOT NULL,
    -- Such as app-1-1-0.stdout.
    name TEXT NOT NULL,
    length BIGINT NOT NULL,
    pieces BIGINT NOT NULL,
    PRIMARY KEY (app, name)
);

CREATE TABLE log_pieces (
    app BIGINT NOT NULL,
    name TEXT NOT NULL,
    start BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (app, name, start)
);

CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    used TIMESTAMPTZ NOT NULL
);

CREATE TABLE artifact_pieces (
    id TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    start BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (id, start)
);

-- Compressing them would take several times as long as storing them.
ALTER TABLE log_pieces ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE artifact_pieces ALTER bytes SET STORAGE EXTERNAL;

-- The histories, as in an application's own file but for `app`.
CREATE TABLE drivers (
    app BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    reported BIGINT NOT NULL,
    ui_url TEXT,
    totals TEXT NOT NULL,
    PRIMARY KEY (app, attempt)
);

CREATE TABLE work (
    app BIGINT NOT NULL,
    kind TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    id BIGINT NOT NULL,
    owner BIGINT,
    state TEXT NOT NULL,
    started BIGINT,
    ended BIGINT,
    executor BIGINT,
    tasks BIGINT,
    record TEXT NOT NULL,
    -- In the order of the last change.
    rowid BIGSERIAL,
    PRIMARY KEY (app, kind, attempt, id)
);

CREATE INDEX work_by_owner ON work (app, kind, attempt, owner);
CREATE INDEX work_by_state ON work (app, kind, state, rowid);
