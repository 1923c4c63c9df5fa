CREATE TABLE schedules (name TEXT PRIMARY KEY, schedule TEXT NOT NULL) STRICT;

-- What its tasks are made from. Apart, since it is large and the row above changes at each run.
CREATE TABLE schedule_submissions (name TEXT PRIMARY KEY, submission TEXT NOT NULL) STRICT;

-- Timers that may not yet be as the schedules say. A row commits with the change that it stands for.
CREATE TABLE stale_timers (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
