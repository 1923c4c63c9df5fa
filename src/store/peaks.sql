-- What reservations are learnt from. A sweep's `family` is its id, and a command's is negative.
-- A row that is written again gets the highest `seq`.
CREATE TABLE peaks (seq INTEGER PRIMARY KEY AUTOINCREMENT, family INTEGER NOT NULL UNIQUE, peaks TEXT NOT NULL) STRICT;
