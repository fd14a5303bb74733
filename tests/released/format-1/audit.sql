PRAGMA page_size = 4096;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE events (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            at_ms INTEGER NOT NULL,
            agent TEXT NOT NULL,
            event TEXT NOT NULL,
            kind TEXT,
            body TEXT NOT NULL
        );
INSERT INTO "events" VALUES(1,1798966800000,'writer','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"writer","agent_id":"acf97a6d500abf6a3cb6aea3","grant_id":"f5617b4e4e82cedf1b851c88","granted":["usage"]}');
INSERT INTO "events" VALUES(2,1798966800000,'orphan','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"orphan","agent_id":"a2f2111600532945b4ad4771","grant_id":"780284473650ffd086818017"}');
INSERT INTO "events" VALUES(3,1798966800000,'writer','revoked',NULL,'{"at":"2027-01-03T09:00:00Z","event":"revoked","agent":"writer","agent_id":"acf97a6d500abf6a3cb6aea3"}');
INSERT INTO "events" VALUES(4,1798966800000,'lead','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"lead","agent_id":"f85c53572990e146aa939738","grant_id":"7a5a140361c51b5b094ea7b6","granted":["usage"]}');
INSERT INTO "events" VALUES(5,1798966800000,'lead','linked',NULL,'{"at":"2027-01-03T09:00:00Z","event":"linked","agent":"lead","agent_id":"f85c53572990e146aa939738","target":"plan"}');
INSERT INTO "events" VALUES(6,1798966800000,'child','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"child","agent_id":"b848f7a1e439b2f1ac5cb447","grant_id":"41d5c1c1331e2aea6f42bcc3","by":"lead","granted":["usage"],"dropped":[{"domain":"spend","reason":"not_held_by_parent"}]}');
INSERT INTO "events" VALUES(7,1798966800000,'child','linked',NULL,'{"at":"2027-01-03T09:00:00Z","event":"linked","agent":"child","agent_id":"b848f7a1e439b2f1ac5cb447","target":"build","by":"lead"}');
INSERT INTO "events" VALUES(8,1798966800000,'writer','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"writer","agent_id":"abfb7b23d57655893a50d347","grant_id":"e565014bcf88cc6eea8ce9c6","granted":["usage"]}');
INSERT INTO "events" VALUES(9,1798966800000,'writer','linked',NULL,'{"at":"2027-01-03T09:00:00Z","event":"linked","agent":"writer","agent_id":"abfb7b23d57655893a50d347","target":"/home/user/docs"}');
INSERT INTO "events" VALUES(10,1798966800000,'visitor','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"visitor","agent_id":"653075196c3ee1be9c1b7235","grant_id":"07a9542328782d367151be46","granted":["usage","spend"]}');
INSERT INTO "events" VALUES(11,1798966800000,'expired','added',NULL,'{"at":"2027-01-03T09:00:00Z","event":"added","agent":"expired","agent_id":"53693c00b2591f4d63fb7b71","grant_id":"d5b74646d41a16b08bdc292e"}');
INSERT INTO "events" VALUES(12,1798977600000,'lead','allowed','turn','{"at":"2027-01-03T12:00:00Z","event":"allowed","agent":"lead","agent_id":"f85c53572990e146aa939738","decision_id":"66076eae408a3e3fb7736029","kind":"turn","grant_id":"7a5a140361c51b5b094ea7b6","consumed":true}');
INSERT INTO "events" VALUES(13,1798977600000,'lead','succeeded','turn','{"at":"2027-01-03T12:00:00Z","event":"succeeded","agent":"lead","agent_id":"f85c53572990e146aa939738","decision_id":"66076eae408a3e3fb7736029","kind":"turn","grant_id":"7a5a140361c51b5b094ea7b6","consumed":true}');
INSERT INTO "events" VALUES(14,1798977600000,'child','allowed','turn','{"at":"2027-01-03T12:00:00Z","event":"allowed","agent":"child","agent_id":"b848f7a1e439b2f1ac5cb447","decision_id":"7c9a047ec4293843704bf4f8","kind":"turn","grant_id":"41d5c1c1331e2aea6f42bcc3","consumed":true}');
INSERT INTO "events" VALUES(15,1798977600000,'child','succeeded','turn','{"at":"2027-01-03T12:00:00Z","event":"succeeded","agent":"child","agent_id":"b848f7a1e439b2f1ac5cb447","decision_id":"7c9a047ec4293843704bf4f8","kind":"turn","grant_id":"41d5c1c1331e2aea6f42bcc3","consumed":true}');
INSERT INTO "events" VALUES(16,1798977600000,'writer','refused','turn','{"at":"2027-01-03T12:00:00Z","event":"refused","agent":"writer","agent_id":"abfb7b23d57655893a50d347","decision_id":"b1af51df7449e73d21d1e0ed","kind":"turn","grant_id":"e565014bcf88cc6eea8ce9c6","reason":"budget_spent"}');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',16);
COMMIT;
