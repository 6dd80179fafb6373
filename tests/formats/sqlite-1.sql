-- A store in format 1. Never edit this: every later release must open it.
CREATE TABLE leaseproof_format (version INTEGER NOT NULL);
INSERT INTO leaseproof_format VALUES (1);
CREATE TABLE leaseproof_leases (
    name TEXT PRIMARY KEY,
    lease_id TEXT,
    token INTEGER NOT NULL,
    renewed_ms REAL NOT NULL,
    expires_ms REAL NOT NULL,
    value TEXT
) WITHOUT ROWID;
INSERT INTO leaseproof_leases VALUES ('held', 'a', 41, 500.0, 30500.0, 'checkpoint');
INSERT INTO leaseproof_leases VALUES ('released', NULL, 7, 200.0, 30200.0, NULL);
