-- A session stands for the token with the hash `token`, and ends with it.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    signed_in_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE labels (
    app INTEGER NOT NULL REFERENCES applications ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (app, name)
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    queue TEXT,
    detail TEXT
) STRICT;

CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_target ON audit (target, id);

-- Days are counted from 1970, in UTC, and `labels` is JSON. CPU is in core-milliseconds, and memory in
-- mebibyte-milliseconds.
CREATE TABLE usage (
    day INTEGER NOT NULL,
    queue TEXT NOT NULL,
    owner TEXT NOT NULL,
    labels TEXT NOT NULL,
    applications INTEGER NOT NULL,
    booked_cpu INTEGER NOT NULL,
    booked_memory INTEGER NOT NULL,
    used_cpu INTEGER NOT NULL,
    used_memory INTEGER NOT NULL,
    PRIMARY KEY (day, queue, owner, labels)
) STRICT;

-- Of the applications that have already ended, only the total that each booked is known.
INSERT INTO usage
SELECT ended_at / 86400000, queue, owner, '{}', count(*),
       sum(CAST(meter ->> 'coreMilliseconds' AS INTEGER)), sum(CAST(meter ->> 'mebibyteMilliseconds' AS INTEGER)), 0, 0
FROM (SELECT ended_at, queue, owner, record -> 'meter' AS meter FROM applications WHERE ended_at IS NOT NULL) AS ended
GROUP BY 1, 2, 3;
