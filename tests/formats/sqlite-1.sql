-- A store in format 1. Never edit this: every later release must open it.
CREATE TABLE leaseproof_format (version INTEGER NOT NULL);
INSERT INTO leaseproof_format VALUES (1);
CREATE TABLE leaseproof_leases (
    name TEXT PRIMARY KEY,
    lease_id TEXT,
    token INTEGER NOT NULL,
    renewed_ms REAL NOT NULL,
    expires_ms REAL NOT NULL,
    value TEXT,
    granted_ms REAL NOT NULL,
    keep_ms INTEGER NOT NULL,
    kept_for TEXT,
    breakable INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO leaseproof_leases VALUES ('held', 'a', 41, 500.0, 30500.0, 'checkpoint', 100.0, 0, NULL, 0);
INSERT INTO leaseproof_leases VALUES ('released', NULL, 7, 200.0, 0.0, NULL, 0.0, 0, NULL, 0);
INSERT INTO leaseproof_leases VALUES ('turn:lapsed', 'b', 3, 100.0, 200.0, NULL, 50.0, 1800000, NULL, 0);
INSERT INTO leaseproof_leases VALUES ('loop:reserved', NULL, 9, 900.0, 0.0, NULL, 0.0, 30000, 'host:1', 0);
