package mirror

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/pgtest"
)

const maintainedSchema = `
CREATE TABLE parent (id int PRIMARY KEY, name text UNIQUE);
CREATE TABLE child (id serial PRIMARY KEY, parent int REFERENCES parent, body text);
CREATE INDEX lowered ON child (lower(body)) WHERE parent > 0; COMMENT ON INDEX lowered IS 'for searches';
CREATE TABLE parted (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
CREATE TABLE rest PARTITION OF parted DEFAULT;
CREATE MATERIALIZED VIEW named AS SELECT id, name FROM parent; CREATE UNIQUE INDEX ON named (id)`

func TestTheFingerprintNoticesDDLAndNoRoutineWork(t *testing.T) {
	routine := []string{
		"REFRESH MATERIALIZED VIEW named",
		"REFRESH MATERIALIZED VIEW CONCURRENTLY named",
		"REINDEX TABLE child",
		"REINDEX TABLE CONCURRENTLY parent",
		"REINDEX TABLE CONCURRENTLY child",
		"REINDEX TABLE CONCURRENTLY rest",
		"TRUNCATE child RESTART IDENTITY",
		"CLUSTER parent USING parent_pkey",
		"VACUUM FULL ANALYZE",
		"CREATE TEMPORARY TABLE scratch (id serial PRIMARY KEY, body text CHECK (body <> ''))",
	}
	ddl := []string{
		"CREATE INDEX added ON child (parent)",
		"ALTER INDEX added RENAME TO renamed",
		"DROP INDEX renamed",
		"DROP INDEX lowered; CREATE INDEX lowered ON child (upper(body)); COMMENT ON INDEX lowered IS 'for searches'",
		"COMMENT ON INDEX lowered IS 'for nothing'",
		"COMMENT ON SCHEMA public IS 'ours'",
		"ALTER TABLE child ALTER CONSTRAINT child_parent_fkey DEFERRABLE",
		"ALTER TABLE child ADD CHECK (id > 0)",
		"ALTER TABLE child DISABLE TRIGGER ALL",
		"ALTER TABLE child ALTER body TYPE text USING upper(body)",
		"GRANT SELECT ON child TO PUBLIC",
	}
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir)
		server.Exec(t, "postgres", maintainedSchema)
		application := server.Conn(t, "postgres")
		var last string
		changes := func(statement string) bool {
			if _, err := application.Exec(t.Context(), statement); err != nil {
				t.Fatal(statement, err)
			}
			before := last
			err := loginTo(server, pgtest.Superuser).visit(t.Context(), "postgres", func(conn session) (err error) {
				last, err = fingerprint(t.Context(), conn)
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			return last != before
		}
		changes("SELECT")
		for _, statement := range routine {
			if changes(statement) {
				t.Errorf("%s is taken for DDL", statement)
			}
		}
		for _, statement := range ddl {
			if !changes(statement) {
				t.Errorf("%s is not noticed", statement)
			}
		}
	})
}
