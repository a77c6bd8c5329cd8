-- Times are nanoseconds since 1970. Only what is marked as sealed comes from a guest or a caller.

CREATE TABLE recordings (
  n        INTEGER PRIMARY KEY AUTOINCREMENT,
  id       BLOB NOT NULL UNIQUE,
  function TEXT NOT NULL,
  pinned   INTEGER NOT NULL,
  origin   BLOB NOT NULL,
  started  INTEGER NOT NULL,
  updated  INTEGER NOT NULL, -- the time of the last link
  closed   INTEGER NOT NULL,
  next     INTEGER NOT NULL, -- the first link that is not indexed
  head     BLOB NOT NULL,    -- the hash of the link before that
  calls    INTEGER NOT NULL  -- the sum of its catalogs' ended
);
CREATE INDEX recordings_by_function ON recordings (function);

-- The parts that no tombstone covers.
CREATE TABLE parts (
  recording INTEGER NOT NULL,
  number    INTEGER NOT NULL,
  link      INTEGER NOT NULL,
  kind      INTEGER NOT NULL,
  log       INTEGER NOT NULL,
  location  BLOB NOT NULL,
  -- Of a segment. A pack has its number as first, a file the start of its name, and a testimony its beginning.
  keyframe  INTEGER NOT NULL,
  first     INTEGER NOT NULL,
  count     INTEGER NOT NULL,
  opening   INTEGER NOT NULL,
  names     INTEGER NOT NULL,
  last      INTEGER NOT NULL,
  ends      INTEGER NOT NULL, -- when, since the recording started
  broken    INTEGER NOT NULL, -- the event before it is not stored
  PRIMARY KEY (recording, number)
) WITHOUT ROWID;
CREATE INDEX segments ON parts (recording, keyframe, log, first) WHERE kind = 2;
CREATE INDEX marks ON parts (recording, keyframe, log, first) WHERE kind = 2 AND (opening OR broken);
CREATE INDEX others ON parts (recording, kind, first) WHERE kind IN (3, 4);

CREATE TABLE children (
  recording INTEGER NOT NULL,
  log       INTEGER NOT NULL,
  parent    INTEGER NOT NULL,
  event     INTEGER NOT NULL,
  PRIMARY KEY (recording, log)
) WITHOUT ROWID;

CREATE TABLE tombstones (
  key       TEXT PRIMARY KEY,
  recording BLOB NOT NULL,
  content   BLOB NOT NULL
);
CREATE INDEX tombstones_by_recording ON tombstones (recording);

-- Within a recording, n rises along the chain.
CREATE TABLE catalogs (
  n         INTEGER PRIMARY KEY AUTOINCREMENT,
  recording INTEGER NOT NULL,
  number    INTEGER NOT NULL,
  last_id   BLOB NOT NULL,
  entries   INTEGER NOT NULL,
  ended     INTEGER NOT NULL, -- the entries that are not of running calls
  state     INTEGER NOT NULL  -- 0 merged into blocks, 1 loose, 2 unreadable
);
CREATE UNIQUE INDEX catalogs_by_part ON catalogs (recording, number);
CREATE INDEX unmerged ON catalogs (state, last_id) WHERE state > 0;
CREATE TRIGGER catalog_added AFTER INSERT ON catalogs
  BEGIN UPDATE recordings SET calls = calls + new.ended WHERE n = new.recording; END;
CREATE TRIGGER catalog_replaced AFTER UPDATE OF ended ON catalogs
  BEGIN UPDATE recordings SET calls = calls + new.ended - old.ended WHERE n = new.recording; END;
CREATE TRIGGER catalog_removed AFTER DELETE ON catalogs
  BEGIN UPDATE recordings SET calls = calls - old.ended WHERE n = old.recording; END;

CREATE TABLE blocks (
  first_id BLOB PRIMARY KEY,
  last_id  BLOB NOT NULL,
  name     TEXT NOT NULL,
  earliest INTEGER NOT NULL,
  latest   INTEGER NOT NULL,
  rows     INTEGER NOT NULL,
  size     INTEGER NOT NULL,
  ends     BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE interruptions (
  recording INTEGER NOT NULL,
  log       INTEGER NOT NULL,
  began     INTEGER NOT NULL,
  ended     INTEGER NOT NULL, -- 0 if that is not listed
  catalog   INTEGER NOT NULL,
  reason    BLOB NOT NULL,    -- sealed
  PRIMARY KEY (recording, log, began)
) WITHOUT ROWID;

-- One row: the key of blocks and reasons, sealed to the namespace.
CREATE TABLE secret (
  sealed BLOB NOT NULL,
  keys   TEXT NOT NULL -- the ids of the decryption keys whose catalogs were merged
);
