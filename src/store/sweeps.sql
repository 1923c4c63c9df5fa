-- A sweep is also a row of `tasks`, until it is cleared. This one stays while a rerun has results from it.
CREATE TABLE sweeps (
    id INTEGER PRIMARY KEY,
    -- Its members have the ids from its own to this one.
    last_member INTEGER NOT NULL,
    is_cleared INTEGER NOT NULL DEFAULT 0,
    rerun_of INTEGER,
    table_key TEXT,
    created_at INTEGER NOT NULL,
    options TEXT NOT NULL,
    sweep TEXT NOT NULL
) STRICT;
CREATE INDEX sweeps_cleared ON sweeps (id) WHERE is_cleared;
CREATE INDEX sweeps_by_original ON sweeps (rerun_of) WHERE rerun_of IS NOT NULL;
CREATE INDEX sweeps_by_table ON sweeps (table_key) WHERE table_key IS NOT NULL;
CREATE TRIGGER sweep_cleared AFTER DELETE ON tasks BEGIN
    UPDATE sweeps SET is_cleared = 1 WHERE id = old.id;
END;

-- Apart, since it changes with every member.
CREATE TABLE sweep_tallies (sweep INTEGER PRIMARY KEY, tally TEXT NOT NULL) STRICT;

CREATE TABLE sweep_failures (
    sweep INTEGER,
    kind TEXT,
    failure TEXT NOT NULL,
    PRIMARY KEY (sweep, kind)
) STRICT, WITHOUT ROWID;

-- A member has no row until its turn comes, or something is asked of it alone.
CREATE TABLE members (id INTEGER PRIMARY KEY, state TEXT NOT NULL, life TEXT NOT NULL, rerun_as INTEGER) STRICT;
CREATE INDEX members_unfinished ON members (id) WHERE state IN ('queued', 'running', 'paused');
CREATE TRIGGER member_removed AFTER DELETE ON members BEGIN
    DELETE FROM journal_progress WHERE task = old.id;
END;

-- A table of values comes in pages, ahead of its sweep. A key starts with its time.
CREATE TABLE sweep_tables (key TEXT PRIMARY KEY, has_been_offered INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;
CREATE TABLE sweep_pages (key TEXT NOT NULL, first_row INTEGER NOT NULL, rows TEXT NOT NULL, UNIQUE (key, first_row)) STRICT;
