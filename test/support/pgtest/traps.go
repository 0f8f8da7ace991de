package pgtest

import "fmt"

// TrapsOfOwner makes one of each thing that logical replication refuses or leaves behind. It needs no superuser.
const TrapsOfOwner = `
CREATE TABLE keyless (n int, note text); INSERT INTO keyless VALUES (0, 'a'), (0, 'a'), (-1, 'b');
CREATE TABLE "Counted" (id serial PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, body text);
CREATE SEQUENCE uncalled;
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (0);
CREATE TABLE emptied (n int);
CREATE UNLOGGED TABLE cache (n int); INSERT INTO cache VALUES (0);
CREATE MATERIALIZED VIEW summed AS SELECT 1 AS id, sum(n) FROM keyless; CREATE UNIQUE INDEX ON summed (id);
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM "Counted";
SELECT lo_from_bytea(4242, 'the first content'), lo_from_bytea(5000, 'doomed')`

// Traps adds a role and forced row security.
const Traps = TrapsOfOwner + `;
CREATE ROLE trapped LOGIN PASSWORD 'first'; GRANT pg_read_all_data TO trapped;
ALTER ROLE trapped SET search_path = "$user", public; ALTER TABLE emptied OWNER TO trapped;
ALTER TABLE emptied ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`

// SpringTraps changes each of them, without lasting DDL. Rounds count from 1.
func SpringTraps(round int) string {
	return fmt.Sprintf(`
UPDATE keyless SET n = %[1]d WHERE note = 'a'; DELETE FROM keyless WHERE n < 0;
INSERT INTO "Counted" (body) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 5000) n;
SELECT setval('uncalled', 100 * %[1]d, false);
UPDATE parted SET id = id + 10;
TRUNCATE emptied; INSERT INTO emptied VALUES (%[1]d);
UPDATE cache SET n = %[1]d;
REFRESH MATERIALIZED VIEW CONCURRENTLY summed; REFRESH MATERIALIZED VIEW counted;
SELECT lo_truncate(lo_open(4242, 131072), %[1]d), lo_unlink(4999 + %[1]d), lo_from_bytea(5000 + %[1]d, 'new');
CREATE TEMPORARY TABLE scratch (id serial PRIMARY KEY); CREATE INDEX ON scratch (id); DROP TABLE scratch`, round)
}

// TrapsState gives all of them as one text.
const TrapsState = `SELECT concat_ws(' | ',
	(SELECT string_agg(k::text, '' ORDER BY k::text) FROM keyless k),
	(SELECT string_agg(twice || md5(body), ' ' ORDER BY id) FROM "Counted"),
	(SELECT last_value || ' ' || is_called FROM "Counted_id_seq"),
	(SELECT last_value || ' ' || is_called FROM uncalled),
	(SELECT id FROM high), (SELECT count(*) FROM low), (SELECT string_agg(n::text, ' ') FROM emptied),
	(SELECT n FROM cache), (SELECT sum FROM summed), (SELECT count FROM counted),
	(SELECT string_agg(oid || encode(lo_get(oid), 'escape'), ' ' ORDER BY oid) FROM pg_largeobject_metadata))`
