package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// install makes all that a database needs, but for the publication.
//
// Logical replication does not carry DDL, and a published table that loses its key takes no
// UPDATE. So the trigger drops the publication within the transaction of any DDL. The application
// then never meets a limit, and the mirror's end can be seen without a look at the schema.
const install = `
CREATE SCHEMA howdah_mirror;
COMMENT ON SCHEMA howdah_mirror IS 'Howdah removes this when the major upgrade has ended.';
REVOKE ALL ON SCHEMA howdah_mirror FROM PUBLIC;
CREATE TABLE howdah_mirror.identities (relation oid PRIMARY KEY, identity "char" NOT NULL);
CREATE TABLE howdah_mirror.refreshes (id bigserial PRIMARY KEY, view text NOT NULL);
CREATE TABLE howdah_mirror.changes (id bigserial PRIMARY KEY, command text NOT NULL);
CREATE FUNCTION howdah_mirror.notice() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
	changed text;
BEGIN
	IF current_setting('howdah.mirror', true) = 'on' OR TG_TAG = 'REINDEX' THEN
		RETURN;
	ELSIF TG_EVENT = 'sql_drop' THEN
		SELECT object_identity INTO changed FROM pg_event_trigger_dropped_objects()
		WHERE original AND NOT is_temporary;
	ELSIF TG_TAG = 'REFRESH MATERIALIZED VIEW' THEN
		INSERT INTO howdah_mirror.refreshes (view) SELECT object_identity FROM pg_event_trigger_ddl_commands()
		WHERE object_type = 'materialized view';
	ELSE
		SELECT coalesce(object_identity, lower(object_type)) INTO changed FROM pg_event_trigger_ddl_commands()
		WHERE schema_name IS DISTINCT FROM 'pg_temp';
	END IF;
	IF changed IS NOT NULL THEN
		INSERT INTO howdah_mirror.changes (command) VALUES (TG_TAG || ' ' || changed);
		PERFORM set_config('howdah.mirror', 'on', true);
		DROP PUBLICATION IF EXISTS howdah_mirror;
		PERFORM set_config('howdah.mirror', '', true);
	END IF;
END $$;
CREATE EVENT TRIGGER howdah_mirror_ddl ON ddl_command_end EXECUTE FUNCTION howdah_mirror.notice();
CREATE EVENT TRIGGER howdah_mirror_drop ON sql_drop EXECUTE FUNCTION howdah_mirror.notice();
ALTER EVENT TRIGGER howdah_mirror_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER howdah_mirror_drop ENABLE ALWAYS`

const (
	// installedQuery goes by the owner, since a user's schema of this name must be neither trusted nor dropped.
	installedQuery = `SELECT EXISTS (SELECT FROM pg_namespace JOIN pg_authid a ON a.oid = nspowner
		WHERE nspname = 'howdah_mirror' AND rolname = session_user)`
	publishedQuery = `SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = 'howdah_mirror')
		AND (SELECT count(*) FROM pg_event_trigger
			WHERE evtname IN ('howdah_mirror_ddl', 'howdah_mirror_drop') AND evtenabled = 'A') = 2`
	keylessQuery = `SELECT format($$
			INSERT INTO howdah_mirror.identities VALUES (%s, %L) ON CONFLICT DO NOTHING;
			ALTER TABLE ONLY %s REPLICA IDENTITY FULL$$, c.oid, c.relreplident, ` + qualifiedName + `)
		` + loggedTables + withoutKey
	unpublishedQuery = `SELECT 'ONLY ' || ` + qualifiedName + ` ` + loggedTables + ` AND NOT EXISTS (
		SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
		WHERE prrelid = c.oid AND pubname = 'howdah_mirror')`
	identitiesQuery = `SELECT format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', ` + qualifiedName + `,
			(SELECT CASE identity WHEN 'n' THEN 'NOTHING' ELSE 'DEFAULT' END
			FROM howdah_mirror.identities WHERE relation = c.oid))
		` + usersRelations + ` AND c.relreplident = 'f' AND c.oid IN (SELECT relation FROM howdah_mirror.identities)`

	// tablesAtOnce keeps a transaction within the lock table.
	tablesAtOnce    = 100
	duplicateSchema = "42P06"
	// firstToCopySlots is the version from which the way back can outlast a change of leader.
	firstToCopySlots = 17
)

// Publish has a primary keep every change that a copy of it will need, if that is made after the position
// that it gives. It waits for the transactions that are open, and can be repeated after any error.
func Publish(ctx context.Context, server Server) (after ha.LSN, err error) {
	if err := dropSlots(ctx, server); err != nil {
		return 0, err
	}
	err = server.visitAll(ctx, func(db database, conn session) error { return publish(ctx, db, conn) })
	if err != nil {
		return 0, err
	}
	err = server.visit(ctx, maintenanceDatabase, func(conn session) error {
		if _, err := conn.mark(ctx); err != nil {
			return err
		}
		after, err = conn.flushed(ctx)
		return err
	})
	return after, err
}

func publish(ctx context.Context, db database, conn session) error {
	if err := makePublication(ctx, conn); err != nil {
		return err
	}
	// A table without a key takes no UPDATE once it is published, unless whole rows identify its rows.
	if err := runEach(ctx, conn, keylessQuery); err != nil {
		return fmt.Errorf("prepare a table that has no key: %w", err)
	}
	tables, err := columnOf[string](ctx, conn, unpublishedQuery)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(tables, tablesAtOnce) {
		add := "ALTER PUBLICATION howdah_mirror ADD TABLE " + strings.Join(some, ", ")
		if err := conn.runBriefly(ctx, add); err != nil {
			return fmt.Errorf("publish the tables: %w", err)
		}
	}
	if err := makeSlot(ctx, db, conn); err != nil {
		return err
	}
	// DDL that ran before the trigger was there has ended by now.
	complete, err := valueOf[bool](ctx, conn,
		"SELECT NOT EXISTS ("+unpublishedQuery+") AND NOT EXISTS ("+keylessQuery+")")
	if err == nil && !complete {
		return errors.New("the tables have changed while they were being published")
	}
	return err
}

func makePublication(ctx context.Context, conn session) error {
	installed, err := valueOf[bool](ctx, conn, installedQuery)
	if err != nil {
		return err
	}
	if !installed {
		err = conn.run(ctx, install)
	}
	if isRefusal(err, duplicateSchema) {
		return brokenForGood("a user has a schema %s; rename it", name)
	}
	if err != nil {
		return err
	}
	published, err := valueOf[bool](ctx, conn, publishedQuery)
	if err != nil || published {
		return err
	}
	return conn.run(ctx, "DELETE FROM howdah_mirror.changes; CREATE PUBLICATION howdah_mirror")
}

// makeSlot makes none where there are no tables. A session in template1 would keep databases from being made.
func makeSlot(ctx context.Context, db database, conn session) error {
	hasTables, err := conn.hasTables(ctx)
	if err != nil || !hasTables {
		return err
	}
	create := "SELECT pg_create_logical_replication_slot($1, 'pgoutput')"
	if conn.version() >= firstToCopySlots {
		create = "SELECT pg_create_logical_replication_slot($1, 'pgoutput', failover => true)"
	}
	if _, err := conn.Exec(ctx, create, db.Slot); err != nil {
		return fmt.Errorf("make a slot: %w", err)
	}
	return nil
}

// runEach runs the statements that a query gives, each in a transaction of its own.
func runEach(ctx context.Context, conn session, query string) error {
	statements, err := columnOf[string](ctx, conn, query)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := conn.runBriefly(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func dropSlots(ctx context.Context, server Server) error {
	const ours = " FROM pg_replication_slots WHERE starts_with(slot_name, '" + Slots + "')"
	return server.visit(ctx, maintenanceDatabase, func(conn session) error {
		return conn.run(ctx,
			"SELECT pg_terminate_backend(active_pid, 5000)"+ours+"; SELECT pg_drop_replication_slot(slot_name)"+ours)
	})
}

// Remove takes all that mirrors have left out of a primary. It can be repeated after any error.
func Remove(ctx context.Context, server Server) error {
	if err := dropSlots(ctx, server); err != nil {
		return err
	}
	return server.visitAll(ctx, func(_ database, conn session) error {
		installed, err := valueOf[bool](ctx, conn, installedQuery)
		if err != nil || !installed {
			return err
		}
		if err := unsubscribe(ctx, conn); err != nil {
			return err
		}
		if err := conn.runBriefly(ctx, "DROP PUBLICATION IF EXISTS howdah_mirror"); err != nil {
			return err
		}
		if err := runEach(ctx, conn, identitiesQuery); err != nil {
			return fmt.Errorf("give a table its replica identity back: %w", err)
		}
		return conn.runBriefly(ctx, `DROP EVENT TRIGGER IF EXISTS howdah_mirror_ddl, howdah_mirror_drop;
			DROP SCHEMA howdah_mirror CASCADE`)
	})
}
