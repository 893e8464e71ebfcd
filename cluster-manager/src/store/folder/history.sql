-- One application's history. Records are JSON; columns exist to be searched. Times are microseconds since 1970.
CREATE TABLE drivers (
    attempt INTEGER PRIMARY KEY,
    sequence INTEGER NOT NULL,
    reported INTEGER NOT NULL,
    ui_url TEXT,
    totals TEXT NOT NULL
);

CREATE TABLE work (
    -- job, stage or task
    kind TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    id INTEGER NOT NULL,
    -- A stage's job, or a task's stage.
    owner INTEGER,
    state TEXT NOT NULL,
    started INTEGER,
    ended INTEGER,
    -- The index of a task's container, and how many tasks the row stands for.
    executor INTEGER,
    tasks INTEGER,
    record TEXT NOT NULL,
    UNIQUE (kind, attempt, id)
);

CREATE INDEX work_by_owner ON work (kind, attempt, owner);
CREATE INDEX work_by_state ON work (kind, state);

PRAGMA user_version = 1;
