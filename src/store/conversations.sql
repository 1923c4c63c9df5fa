-- Agents' conversations. One is deleted when another takes over its inbox.
CREATE TABLE conversations (
    inbox TEXT PRIMARY KEY,
    -- These columns repeat what the JSON says, for the indexes.
    agent TEXT NOT NULL,
    folder BLOB NOT NULL,
    host_pid INTEGER,
    -- The boot in which its host ran.
    boot TEXT NOT NULL,
    -- The key of the latest request to wait for its wakes.
    listener TEXT NOT NULL DEFAULT '',
    body TEXT NOT NULL
) STRICT;
CREATE INDEX conversations_by_folder ON conversations (agent, folder);
CREATE INDEX conversations_by_host ON conversations (host_pid) WHERE host_pid IS NOT NULL;
