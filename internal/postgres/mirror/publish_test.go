package mirror

import (
	"fmt"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestEachObstacleIsNamed(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir, "wal_level=logical", "max_prepared_transactions=1", "max_worker_processes=2")
		server.Exec(t, "postgres", pgtest.Traps,
			"SELECT pg_create_logical_replication_slot('feed', 'pgoutput')",
			"SELECT pg_create_physical_replication_slot(n) FROM unnest('{howdah_m1,howdah__site_x,own}'::text[]) n",
			"CREATE SUBSCRIPTION taken CONNECTION '' PUBLICATION p WITH (connect = false)",
			"CREATE TABLE derived (n int, twice int GENERATED ALWAYS AS (n * 2) STORED)",
			`CREATE TRIGGER t BEFORE UPDATE ON keyless
				FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
			ALTER TABLE keyless ENABLE ALWAYS TRIGGER t`,
			`CREATE FUNCTION own(int) RETURNS int IMMUTABLE RETURN 1; ALTER FUNCTION own OWNER TO trapped;
			CREATE INDEX ON emptied (own(n), abs(n)); CREATE DOMAIN nosy text CHECK (pg_read_file(VALUE) > '')`,
			"SELECT lo_put(4242, 17 << 20, 'sparse')")
		obstacles, err := Obstacles(t.Context(), loginTo(server, pgtest.Superuser))
		wants := []string{
			"(feed)", "(taken)", "howdah__site_x", "(max_prepared_transactions)",
			"(pg_catalog.pg_read_file in postgres, public.own in postgres)",
			"(public.keyless in postgres)", "(public.derived in postgres)", "over 16 MiB", "must be at least 3",
		}
		if err != nil || len(obstacles) != len(wants) {
			t.Fatalf("got %q, %v", obstacles, err)
		}
		for i, want := range wants {
			if !strings.Contains(obstacles[i], want) || strings.Contains(obstacles[i], "howdah_m1") {
				t.Errorf("got %q, want %q", obstacles[i], want)
			}
		}
	})
}

func TestOnlyLastingDDLEndsAPublicationAndNoneBreaksAWriter(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir, "wal_level=logical")
		login := loginTo(server, pgtest.Superuser)
		server.Exec(t, "postgres", pgtest.Traps,
			"CREATE TABLE deferred (n int PRIMARY KEY DEFERRABLE); ALTER TABLE emptied REPLICA IDENTITY NOTHING")
		const identities = "SELECT string_agg(relreplident::text, '' ORDER BY oid) FROM pg_class WHERE relkind = 'r'"
		before := ask(t, server, "postgres", identities)
		if _, err := Publish(t.Context(), login); err != nil {
			t.Fatal(err)
		}
		server.Exec(t, "postgres", pgtest.SpringTraps(1),
			"UPDATE deferred SET n = 1", "REINDEX TABLE low", "VACUUM FULL low")
		if err := CheckPublished(t.Context(), login); err != nil {
			t.Fatal(err)
		}

		for ddl, want := range map[string]string{
			"ALTER TABLE keyless REPLICA IDENTITY DEFAULT; UPDATE keyless SET n = 2": "ALTER TABLE public.keyless",
			"SET ROLE trapped; GRANT SELECT ON emptied TO PUBLIC":                    "GRANT table",
			"SET session_replication_role = replica; DROP SEQUENCE uncalled":         "DROP SEQUENCE public.uncalled",
		} {
			server.Exec(t, "postgres", ddl)
			if err := CheckPublished(t.Context(), login); !isBroken(err) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s gives %v", ddl, err)
			}
			if _, err := Publish(t.Context(), login); err != nil {
				t.Fatal(err)
			}
		}
		if err := Remove(t.Context(), login); err != nil {
			t.Fatal(err)
		}
		if after := ask(t, server, "postgres", identities); after != before {
			t.Errorf("the identities were %s, and are %s", before, after)
		}
	})
}
