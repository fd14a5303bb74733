PRAGMA page_size = 4096;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE agents (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL,
            token_hash TEXT NOT NULL UNIQUE,
            body TEXT NOT NULL
        );
INSERT INTO "agents" VALUES(1,'writer','27f3c47271bdafc137638d4e77a2fbef2bad990ca332178388ccd819b1ab2e3f','{"id":"acf97a6d500abf6a3cb6aea3","name":"writer","harness":"acme","parent_id":null,"created_at":"2027-01-03T09:00:00Z","dropped":[]}');
INSERT INTO "agents" VALUES(2,'orphan','dd7a64ded156d060629b638311890e2c7ffbfe56c6bef3c39856cb26b2fe3912','{"id":"a2f2111600532945b4ad4771","name":"orphan","harness":"acme","parent_id":"acf97a6d500abf6a3cb6aea3","created_at":"2027-01-03T09:00:00Z","dropped":[]}');
INSERT INTO "agents" VALUES(3,'lead','2ab73ce0b032421c44d965d755152f83168af5c1736e965d50aff62957cfbe57','{"id":"f85c53572990e146aa939738","name":"lead","harness":"acme","parent_id":null,"created_at":"2027-01-03T09:00:00Z","dropped":[]}');
INSERT INTO "agents" VALUES(4,'child','2e72d904c1e585905d27c871275ada4992cb5aa8a7905e0e2ddfd0c92ac439bf','{"id":"b848f7a1e439b2f1ac5cb447","name":"child","harness":"acme","parent_id":"f85c53572990e146aa939738","created_at":"2027-01-03T09:00:00Z","dropped":[{"domain":"spend","reason":"not_held_by_parent"}]}');
INSERT INTO "agents" VALUES(5,'writer','00259ce7c96f7a8fa71306ce32f59596b1bf12e4470328f5204a5dfa79590df5','{"id":"abfb7b23d57655893a50d347","name":"writer","harness":"acme","parent_id":null,"created_at":"2027-01-03T09:00:00Z","dropped":[]}');
INSERT INTO "agents" VALUES(6,'visitor','fb526abe018d3e422516a3c4988cd20e184eb5146d998e9898bc4dce5b2d7e60','{"id":"653075196c3ee1be9c1b7235","name":"visitor","harness":"claude","parent_id":null,"created_at":"2027-01-03T09:00:00Z","dropped":[]}');
INSERT INTO "agents" VALUES(7,'expired','f66453c2c4e4e01664db8b78893f7fb4c43402671c38f437dc52c51d5cbaae2e','{"id":"53693c00b2591f4d63fb7b71","name":"expired","harness":"codex","parent_id":null,"created_at":"2027-01-03T09:00:00Z","dropped":[]}');
CREATE TABLE charges (
            decision_id TEXT NOT NULL,
            grant_id TEXT NOT NULL,
            at_ms INTEGER NOT NULL,
            PRIMARY KEY (decision_id, grant_id)
        );
INSERT INTO "charges" VALUES('66076eae408a3e3fb7736029','7a5a140361c51b5b094ea7b6',1798977600000);
INSERT INTO "charges" VALUES('7c9a047ec4293843704bf4f8','41d5c1c1331e2aea6f42bcc3',1798977600000);
INSERT INTO "charges" VALUES('7c9a047ec4293843704bf4f8','7a5a140361c51b5b094ea7b6',1798977600000);
CREATE TABLE grants (
            id TEXT PRIMARY KEY,
            agent_id TEXT NOT NULL UNIQUE,
            used INTEGER NOT NULL CHECK (used >= 0),
            body TEXT NOT NULL
        );
INSERT INTO "grants" VALUES('f5617b4e4e82cedf1b851c88','acf97a6d500abf6a3cb6aea3',0,'{"id":"f5617b4e4e82cedf1b851c88","agent_id":"acf97a6d500abf6a3cb6aea3","parent_id":null,"domains":["usage"],"max_uses":null,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":"2027-01-03T09:00:00Z"}');
INSERT INTO "grants" VALUES('780284473650ffd086818017','a2f2111600532945b4ad4771',0,'{"id":"780284473650ffd086818017","agent_id":"a2f2111600532945b4ad4771","parent_id":"f5617b4e4e82cedf1b851c88","domains":[],"max_uses":null,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":null}');
INSERT INTO "grants" VALUES('7a5a140361c51b5b094ea7b6','f85c53572990e146aa939738',2,'{"id":"7a5a140361c51b5b094ea7b6","agent_id":"f85c53572990e146aa939738","parent_id":null,"domains":["usage"],"max_uses":5,"expires_at":null,"budget_usd":"2.50","depth":1,"revoked_at":null}');
INSERT INTO "grants" VALUES('41d5c1c1331e2aea6f42bcc3','b848f7a1e439b2f1ac5cb447',1,'{"id":"41d5c1c1331e2aea6f42bcc3","agent_id":"b848f7a1e439b2f1ac5cb447","parent_id":"7a5a140361c51b5b094ea7b6","domains":["usage"],"max_uses":2,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":null}');
INSERT INTO "grants" VALUES('e565014bcf88cc6eea8ce9c6','abfb7b23d57655893a50d347',0,'{"id":"e565014bcf88cc6eea8ce9c6","agent_id":"abfb7b23d57655893a50d347","parent_id":null,"domains":["usage"],"max_uses":null,"expires_at":null,"budget_usd":"1","depth":null,"revoked_at":null}');
INSERT INTO "grants" VALUES('07a9542328782d367151be46','653075196c3ee1be9c1b7235',0,'{"id":"07a9542328782d367151be46","agent_id":"653075196c3ee1be9c1b7235","parent_id":null,"domains":["usage","spend"],"max_uses":null,"expires_at":"2027-01-03T13:00:00Z","budget_usd":null,"depth":null,"revoked_at":null}');
INSERT INTO "grants" VALUES('d5b74646d41a16b08bdc292e','53693c00b2591f4d63fb7b71',0,'{"id":"d5b74646d41a16b08bdc292e","agent_id":"53693c00b2591f4d63fb7b71","parent_id":null,"domains":[],"max_uses":null,"expires_at":"2027-01-03T10:00:00Z","budget_usd":null,"depth":null,"revoked_at":null}');
CREATE TABLE links (position INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
INSERT INTO "links" VALUES(1,'{"agent_id":"f85c53572990e146aa939738","harness":"acme","session":"plan","directory":null,"made_at":"2027-01-03T09:00:00Z","made_by":null}');
INSERT INTO "links" VALUES(2,'{"agent_id":"b848f7a1e439b2f1ac5cb447","harness":"acme","session":"build","directory":null,"made_at":"2027-01-03T09:00:00Z","made_by":"f85c53572990e146aa939738"}');
INSERT INTO "links" VALUES(3,'{"agent_id":"abfb7b23d57655893a50d347","harness":"acme","session":null,"directory":"/home/user/docs","made_at":"2027-01-03T09:00:00Z","made_by":null}');
CREATE INDEX agents_by_name ON agents (name);
CREATE INDEX charges_by_age ON charges (at_ms);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agents',7);
INSERT INTO "sqlite_sequence" VALUES('links',3);
COMMIT;
