package mirror

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// This file has what logical replication leaves behind within a database, and what can be made up for.

// carry is exact only while nobody writes to the source. A run before that shortens the one that counts.
func (p pair) carry(ctx context.Context) error {
	if err := p.carrySequences(ctx); err != nil {
		return fmt.Errorf("carry the sequences of database %s over: %w", p.Name, err)
	}
	if err := p.carryLargeObjects(ctx); err != nil {
		return fmt.Errorf("carry the large objects of database %s over: %w", p.Name, err)
	}
	if err := p.carryUnlogged(ctx); err != nil {
		return fmt.Errorf("carry the unlogged tables of database %s over: %w", p.Name, err)
	}
	return nil
}

func (p pair) carrySequences(ctx context.Context) error {
	// Only the sequence itself tells the value of one that has been set and not yet called.
	query := `SELECT format($$SELECT format('SELECT setval(%%L, %%s, %%L)', %L, last_value, is_called) FROM %1$s$$,
		` + qualifiedName + `) ` + p.relations + ` AND c.relkind = 'S'`
	readers, err := columnOf[string](ctx, p.source, query)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(readers, tablesAtOnce) {
		all := strings.Join(some, " UNION ALL ")
		read := func(conn session) ([]string, error) { return columnOf[string](ctx, conn, all) }
		wanted, present, err := onBoth(p, read)
		if err != nil {
			return err
		}
		wanted = slices.DeleteFunc(wanted, func(setter string) bool { return slices.Contains(present, setter) })
		if err := p.target.run(ctx, strings.Join(wanted, "; ")); err != nil {
			return err
		}
	}
	return nil
}

type largeObject struct {
	OID           uint32
	Owner, Digest string
}

func (p pair) carryLargeObjects(ctx context.Context) error {
	const query = `SELECT oid, pg_get_userbyid(lomowner)::text, encode(sha256(lo_get(oid)), 'hex')
		FROM pg_largeobject_metadata`
	wanted, present, err := onBoth(p, func(conn session) ([]largeObject, error) {
		return rowsOf[largeObject](ctx, conn, query)
	})
	if err != nil {
		return err
	}
	surplus := map[uint32]largeObject{}
	for _, object := range present {
		surplus[object.OID] = object
	}
	for _, object := range wanted {
		copied, exists := surplus[object.OID]
		delete(surplus, object.OID)
		if copied == object {
			continue
		}
		if err := p.copyLargeObject(ctx, object, exists); err != nil {
			return err
		}
	}
	for oid := range surplus {
		if _, err := p.target.Exec(ctx, "SELECT lo_unlink($1)", oid); err != nil {
			return err
		}
	}
	return nil
}

// copyLargeObject writes over one that exists, which so keeps its grants.
func (p pair) copyLargeObject(ctx context.Context, object largeObject, exists bool) error {
	const forWriting = 0x20000
	content, err := valueOf[[]byte](ctx, p.source, "SELECT lo_get($1)", object.OID)
	if err != nil {
		return err
	}
	clear := fmt.Sprintf("SELECT lo_create(%d)", object.OID)
	if exists {
		clear = fmt.Sprintf("SELECT lo_truncate(lo_open(%d, %d), 0)", object.OID, forWriting)
	}
	own := fmt.Sprintf("ALTER LARGE OBJECT %d OWNER TO %s", object.OID, pgtext.Identifier(object.Owner))
	if err := p.target.run(ctx, clear+"; "+own); err != nil {
		return err
	}
	_, err = p.target.Exec(ctx, "SELECT lo_put($1, 0, $2)", object.OID, content)
	return err
}

func (p pair) carryUnlogged(ctx context.Context) error {
	tables, err := listTables(ctx, p.source, p.unloggedTables())
	if err != nil {
		return err
	}
	for _, table := range tables {
		source, target, err := onBoth(p, func(conn session) (string, error) { return digest(ctx, conn, table) })
		if err != nil {
			return err
		}
		if source == target {
			continue
		}
		if err := p.copyTable(ctx, table); err != nil {
			return fmt.Errorf("%s: %w", table.Name, err)
		}
	}
	return nil
}

func (p pair) copyTable(ctx context.Context, t table) error {
	if err := p.target.run(ctx, "DELETE FROM ONLY "+t.Name); err != nil {
		return err
	}
	table := t.Name + " (" + t.Stored + ")"
	reader, writer := io.Pipe()
	var group errgroup.Group
	group.Go(func() error {
		_, err := p.source.PgConn().CopyTo(ctx, writer, "COPY "+table+" TO STDOUT")
		writer.CloseWithError(err)
		return err
	})
	group.Go(func() error {
		_, err := p.target.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN")
		reader.CloseWithError(err)
		return err
	})
	return group.Wait()
}

// refresh is one or more of a materialized view's, as the source's trigger has noted them.
type refresh struct {
	View      string
	Populated bool
	IDs       []int64
}

const refreshesQuery = `SELECT view, (SELECT relispopulated FROM pg_class WHERE oid = to_regclass(view)) IS TRUE,
		array_agg(id)
	FROM howdah_mirror.refreshes GROUP BY view ORDER BY max(id)`

// catchUp returns once the copy has all that the source had at the call, and has refreshed the views that it had.
func (p pair) catchUp(ctx context.Context) error {
	refreshes, err := rowsOf[refresh](ctx, p.source, refreshesQuery)
	if err != nil {
		return err
	}
	if err := p.awaitPresent(ctx); err != nil {
		return err
	}
	for _, r := range refreshes {
		if err := p.repeat(ctx, r); err != nil {
			return err
		}
		if _, err := p.source.Exec(ctx, "DELETE FROM howdah_mirror.refreshes WHERE id = ANY ($1)", r.IDs); err != nil {
			return err
		}
	}
	return nil
}

func (p pair) repeat(ctx context.Context, r refresh) error {
	statement := "REFRESH MATERIALIZED VIEW " + r.View
	if !r.Populated {
		statement += " WITH NO DATA"
	}
	if err := p.target.run(ctx, statement); err != nil {
		return fmt.Errorf("refresh %s in database %s: %w", r.View, p.Name, err)
	}
	return nil
}
