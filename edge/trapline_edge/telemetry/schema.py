"""The journal's tables. Each script raises the format by one version; none is ever edited.

A script only adds tables, or columns at the end, so that an older release can salvage the rest.
"""

MIGRATIONS = (
    """
    CREATE TABLE camera (
        epoch INTEGER NOT NULL, device TEXT NOT NULL, has_sent INTEGER NOT NULL DEFAULT 0,
        beat INTEGER NOT NULL DEFAULT 0, answered_beat INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT, priority INTEGER NOT NULL,
        delivery INTEGER NOT NULL DEFAULT 0, event TEXT NOT NULL
    );
    CREATE INDEX events_by_delivery ON events (delivery, priority, sequence);
    CREATE TABLE frames (
        key TEXT PRIMARY KEY, file TEXT NOT NULL, bundle TEXT NOT NULL, signature TEXT NOT NULL,
        sequence INTEGER, finding TEXT NOT NULL
    );
    CREATE TABLE names (
        bundle TEXT NOT NULL, taxon INTEGER NOT NULL, name TEXT NOT NULL,
        PRIMARY KEY (bundle, taxon)
    ) WITHOUT ROWID;
    CREATE TABLE scenes (
        camera TEXT NOT NULL, slot TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (camera, slot)
    );
    """,
    """
    ALTER TABLE events ADD COLUMN portrait TEXT;
    ALTER TABLE frames ADD COLUMN number INTEGER;
    CREATE TABLE retired (key TEXT PRIMARY KEY);
    CREATE TABLE failures (file TEXT PRIMARY KEY, fingerprint TEXT, cause TEXT NOT NULL);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value NOT NULL);
    CREATE TABLE stints (
        number INTEGER PRIMARY KEY AUTOINCREMENT, duty INTEGER NOT NULL, start INTEGER NOT NULL,
        seconds INTEGER NOT NULL, time_trusted INTEGER NOT NULL, finished INTEGER NOT NULL
    );
    CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, worth INTEGER NOT NULL, sequence INTEGER
    );
    CREATE INDEX pictures_by_worth ON pictures (worth);
    CREATE TABLE files (
        folder BLOB NOT NULL, name BLOB NOT NULL, stamp TEXT NOT NULL, camera BLOB NOT NULL,
        rank BLOB NOT NULL, state INTEGER NOT NULL, place INTEGER, fingerprint TEXT, copy INTEGER,
        header TEXT, PRIMARY KEY (folder, name)
    );
    CREATE INDEX files_by_state ON files (state, camera, place, rank);
    CREATE INDEX files_by_rank ON files (camera, rank);
    CREATE INDEX files_by_content ON files (fingerprint, copy);
    """,
)
FORMAT_VERSION = len(MIGRATIONS)
