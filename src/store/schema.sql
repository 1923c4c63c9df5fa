-- Ids are never reused, hence AUTOINCREMENT. Times are milliseconds since the epoch.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- These columns repeat what the JSON says, for the indexes.
    state TEXT NOT NULL,
    name TEXT,
    inbox TEXT NOT NULL,
    group_name TEXT NOT NULL,
    schedule TEXT,
    ended_at INTEGER,
    -- NULL follows the `keep` setting; a task kept forever has the largest integer.
    expires_at INTEGER,
    -- A later task of the same schedule has ended.
    is_superseded INTEGER NOT NULL DEFAULT 0,
    rerun_as INTEGER,
    surroundings INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    life TEXT NOT NULL,
    options TEXT NOT NULL,
    job TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_by_name ON tasks (name, state) WHERE name IS NOT NULL;
CREATE INDEX tasks_by_inbox ON tasks (inbox, state);
CREATE INDEX tasks_by_group ON tasks (group_name, state);
CREATE INDEX tasks_by_schedule ON tasks (schedule, is_superseded) WHERE schedule IS NOT NULL;
CREATE INDEX tasks_by_end ON tasks (ended_at) WHERE ended_at IS NOT NULL AND NOT is_superseded;
CREATE INDEX tasks_by_expiry ON tasks (expires_at) WHERE expires_at IS NOT NULL;

-- Equal environments are stored once.
CREATE TABLE surroundings (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, body TEXT NOT NULL) STRICT;

-- Counts that would otherwise take a scan: all tasks under id 0, and the users of each environment.
CREATE TABLE tallies (id INTEGER PRIMARY KEY, count INTEGER NOT NULL) STRICT;
INSERT INTO tallies VALUES (0, 0);
CREATE TRIGGER task_removed AFTER DELETE ON tasks BEGIN
    UPDATE tallies SET count = count - 1 WHERE id IN (0, old.surroundings);
    DELETE FROM surroundings WHERE id = old.surroundings AND (SELECT count FROM tallies WHERE id = old.surroundings) = 0;
    DELETE FROM tallies WHERE id = old.surroundings AND count = 0;
    DELETE FROM output_progress WHERE task = old.id;
    DELETE FROM journal_progress WHERE task = old.id;
    DELETE FROM wakes WHERE task = old.id AND inbox = 'default';
END;

CREATE TABLE groups (name TEXT PRIMARY KEY, slots INTEGER, is_paused INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO groups VALUES ('default', NULL, 0), ('queue', 1, 0);

-- A wake is deleted when it is acknowledged.
CREATE TABLE wakes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    inbox TEXT NOT NULL,
    task INTEGER NOT NULL,
    is_exit INTEGER NOT NULL,
    holder TEXT,
    deliveries INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX wakes_by_inbox ON wakes (inbox, holder);
CREATE INDEX wakes_by_task ON wakes (task);
CREATE INDEX wakes_by_holder ON wakes (holder) WHERE holder IS NOT NULL;

CREATE TABLE output_progress (task INTEGER PRIMARY KEY, progress TEXT NOT NULL, bucket TEXT) STRICT;
CREATE TABLE journal_progress (task INTEGER PRIMARY KEY, offset INTEGER NOT NULL) STRICT;
CREATE TABLE shared_buckets (inbox TEXT, dedupe_key TEXT, bucket TEXT NOT NULL, PRIMARY KEY (inbox, dedupe_key)) STRICT;

CREATE TABLE events (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, task INTEGER NOT NULL, type TEXT NOT NULL) STRICT;

-- The answers to requests that must not take effect twice. A key starts with its time.
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Things to be said or done once.
CREATE TABLE flags (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Pages set aside for a full disk.
CREATE TABLE ballast (filler BLOB NOT NULL) STRICT;
