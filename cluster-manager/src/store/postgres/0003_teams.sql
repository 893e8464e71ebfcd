-- A session stands for the token with the hash `token`, and ends with it.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    signed_in_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE labels (
    app BIGINT NOT NULL REFERENCES applications ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (app, name)
);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    queue TEXT,
    detail TEXT
);

CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_target ON audit (target, id);

-- Days are counted from 1970, in UTC, and `labels` is JSON. CPU is in core-milliseconds, and memory in
-- mebibyte-milliseconds.
CREATE TABLE usage (
    day BIGINT NOT NULL,
    queue TEXT NOT NULL,
    owner TEXT NOT NULL,
    labels TEXT NOT NULL,
    applications BIGINT NOT NULL,
    booked_cpu BIGINT NOT NULL,
    booked_memory BIGINT NOT NULL,
    used_cpu BIGINT NOT NULL,
    used_memory BIGINT NOT NULL,
    PRIMARY KEY (day, queue, owner, labels)
);

-- Of the applications that have already ended, only the total that each booked is known.
INSERT INTO usage
SELECT ended_at / 86400000, queue, owner, '{}', count(*),
       sum(CAST(meter ->> 'coreMilliseconds' AS BIGINT)), sum(CAST(meter ->> 'mebibyteMilliseconds' AS BIGINT)), 0, 0
FROM (SELECT ended_at, queue, owner, replace(record, '\u0000', '\u0020')::json -> 'meter' AS meter
      FROM applications WHERE ended_at IS NOT NULL) AS ended
GROUP BY 1, 2, 3;
