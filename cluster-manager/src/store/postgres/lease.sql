-- What managers need in order to choose a leader. Whoever comes first makes it. Managers of all versions share it, so
-- it has no format and never changes.
--
-- Two advisory locks belong to it. Each write holds (1398033224, 0) shared, and a takeover holds it alone.
-- The leader's session holds (1398033225, its epoch) for as long as it lives.
CREATE TABLE lease (
    epoch BIGINT NOT NULL,
    holder TEXT NOT NULL,
    since TIMESTAMPTZ NOT NULL,
    expires TIMESTAMPTZ NOT NULL
);
INSERT INTO lease VALUES (0, '', now(), now());

-- Apart from the lease, whose row no longer transaction may lock.
CREATE TABLE contents (
    format BIGINT NOT NULL,
    -- The data folder that filled the database, what tells its store from others, and whether that is under way.
    moved_from TEXT,
    moved_store TEXT,
    moving_in BOOLEAN NOT NULL
);
INSERT INTO contents VALUES (0, NULL, NULL, false);

-- Each manager keeps its own row fresh.
CREATE TABLE managers (
    -- New with each start of its process.
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    url TEXT NOT NULL,
    -- The SHA-256 of the certificate that it serves.
    certificate BYTEA,
    version TEXT NOT NULL,
    heard TIMESTAMPTZ NOT NULL
);

CREATE FUNCTION is_free(lease) RETURNS BOOLEAN LANGUAGE sql AS $$
    SELECT $1.expires < clock_timestamp() OR pg_try_advisory_xact_lock_shared(1398033225, $1.epoch::int)
$$;

-- The first statement of every write. No takeover can come between it and the commit.
CREATE FUNCTION fence(own_epoch BIGINT, own_id TEXT) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398033224, 0);
    IF NOT EXISTS (SELECT FROM lease WHERE epoch = own_epoch AND holder = own_id) THEN
        RAISE 'this manager no longer leads' USING ERRCODE = '55000';
    END IF;
END
$$;

-- One call, so that a manager that freezes cannot stop in the middle of it.
CREATE FUNCTION take_lease(seen BIGINT, own_id TEXT, seconds FLOAT8, by_force BOOLEAN) RETURNS BOOLEAN
LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM FROM lease WHERE epoch = seen AND (by_force OR is_free(lease)) FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    BEGIN
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND (classid, objid, mode) IN ((1398033224, 0, 'ShareLock'), (1398033225, seen::oid, 'ExclusiveLock'));
    EXCEPTION WHEN insufficient_privilege THEN
        -- The old leader is another user. Its idle_in_transaction_session_timeout ends its writes.
    END;
    PERFORM pg_advisory_xact_lock(1398033224, 0);
    PERFORM pg_advisory_lock(1398033225, (seen + 1)::int);
    UPDATE lease SET epoch = seen + 1, holder = own_id, since = clock_timestamp(),
        expires = clock_timestamp() + make_interval(secs => seconds);
    RETURN true;
END
$$;
