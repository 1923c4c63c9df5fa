CREATE TABLE hud (
    seq INTEGER PRIMARY KEY,
    -- In JSON, exactly as it is forwarded.
    time TEXT NOT NULL,
    task INTEGER NOT NULL,
    type TEXT NOT NULL,
    title TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;

-- What is still to be sent, in order. A row needs nothing of its task, which may be cleared.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    -- NULL until the task's sentinels have been read and judged.
    channel TEXT,
    -- NULL until the row is replaced by one for each recipient and part.
    recipient TEXT,
    -- Shared by those rows. A key starts with its time.
    key TEXT NOT NULL,
    surroundings INTEGER,
    content TEXT NOT NULL
) STRICT;
CREATE INDEX outbox_by_recipient ON outbox (channel, recipient);
CREATE INDEX outbox_by_task ON outbox (task);

-- A row counts among the users of its environment.
CREATE TRIGGER outbox_added AFTER INSERT ON outbox BEGIN
    UPDATE tallies SET count = count + 1 WHERE id = new.surroundings;
END;
CREATE TRIGGER outbox_removed AFTER DELETE ON outbox BEGIN
    UPDATE tallies SET count = count - 1 WHERE id = old.surroundings;
    DELETE FROM surroundings WHERE id = old.surroundings AND (SELECT count FROM tallies WHERE id = old.surroundings) = 0;
    DELETE FROM tallies WHERE id = old.surroundings AND count = 0;
END;

-- What came of a message, for as long as its task is kept. The recipient is '' where there is only one.
CREATE TABLE receipts (
    task INTEGER,
    key TEXT,
    recipient TEXT,
    channel TEXT NOT NULL,
    state TEXT NOT NULL,
    error TEXT,
    PRIMARY KEY (task, key, recipient)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER task_receipts_removed AFTER DELETE ON tasks BEGIN
    DELETE FROM receipts WHERE task = old.id;
END;

-- How the last send to each recipient went.
CREATE TABLE recipients (
    channel TEXT,
    recipient TEXT,
    standing TEXT NOT NULL,
    PRIMARY KEY (channel, recipient)
) STRICT, WITHOUT ROWID;
