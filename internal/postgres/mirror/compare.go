package mirror

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// comparisons is how often a table must differ. One that is truncated after a snapshot seems empty in it.
const comparisons = 3

type table struct {
	Name string
	// Columns are in the order of their names, since a dump may change their own. Stored leaves out generated ones.
	Columns, Stored string
	Bytes           int64
}

// listTables is given the end of a query, as loggedTables is one.
func listTables(ctx context.Context, conn session, which string) ([]table, error) {
	const columns = `(SELECT coalesce(string_agg(quote_ident(attname), ', ' ORDER BY attname), '') FROM pg_attribute
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped`
	const all = qualifiedName + ", " + columns + "), " + columns + " AND attgenerated = ''), pg_table_size(c.oid) "
	return rowsOf[table](ctx, conn, "SELECT "+all+which)
}

// compare reads every row of a database on both sides, as of one moment, while both go on changing.
func (l *Link) compare(ctx context.Context, db database) error {
	p, err := l.openPair(ctx, db)
	if err != nil {
		return err
	}
	defer p.close(ctx)
	tables, err := listTables(ctx, p.source, l.loggedTables())
	if err != nil {
		return err
	}
	for range comparisons {
		l.tell("waiting for the open transactions to end, before database %s is compared", db.Name)
		if err := l.beginAtOneMoment(ctx, p); err != nil {
			return fmt.Errorf("take the same snapshot of database %s on both sides: %w", db.Name, err)
		}
		tables, err = l.differing(ctx, p, tables)
		if err != nil {
			return fmt.Errorf("compare database %s: %w", db.Name, err)
		}
		if len(tables) == 0 {
			return nil
		}
	}
	var names []string
	for _, t := range tables {
		names = append(names, t.Name)
	}
	return brokenForGood("the copy of database %s differs in %s", db.Name, report.List(names))
}

// beginAtOneMoment leaves a transaction open on each side, and the two see the same commits. A new
// slot gives a snapshot together with its exact position, and the copy is held there for a moment.
func (l *Link) beginAtOneMoment(ctx context.Context, p pair) error {
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
	gate := l.tunnel.gates[p.Slot]
	gate.setLimit(0)
	defer gate.setLimit(noLimit)
	exporter, err := l.Source.openForReplication(ctx, p.Name)
	if err != nil {
		return err
	}
	defer exporter.Close(ctx)
	// The slot of an earlier comparison may take a moment to go.
	slot := fmt.Sprint(Slots, "snapshot_", exporter.PID(), " TEMPORARY")
	position, snapshot, err := exportSnapshot(ctx, exporter, slot)
	if err != nil {
		return err
	}
	if err := p.source.run(ctx, begin+"SET TRANSACTION SNAPSHOT "+pgtext.Literal(snapshot)); err != nil {
		return err
	}
	gate.setLimit(position)
	if err := awaitApplied(ctx, p.target, position); err != nil {
		return err
	}
	return p.target.run(ctx, begin+"SELECT")
}

// exportSnapshot makes a slot. The snapshot lasts until the session does anything else.
func exportSnapshot(ctx context.Context, conn *pgconn.PgConn, slot string) (at ha.LSN, snapshot string, err error) {
	results, err := conn.Exec(ctx, "CREATE_REPLICATION_SLOT "+slot+" LOGICAL pgoutput EXPORT_SNAPSHOT").ReadAll()
	if err != nil {
		return 0, "", err
	}
	row := results[0].Rows[0]
	position, err := pgtext.ParseLSN(string(row[1]))
	return ha.LSN(position), string(row[2]), err
}

func (s Server) openForReplication(ctx context.Context, database string) (*pgconn.PgConn, error) {
	config, err := s(database)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// differing ends the transactions of beginAtOneMoment.
func (l *Link) differing(ctx context.Context, p pair, tables []table) (differing []table, err error) {
	var total, done int64
	for _, t := range tables {
		total += t.Bytes
	}
	for _, t := range tables {
		l.tell("comparing database %s, %d%%", p.Name, done*10/max(total, 1)*10)
		source, target, err := onBoth(p, func(conn session) (string, error) { return digestAndUnlock(ctx, conn, t) })
		if err != nil {
			return nil, err
		}
		if source != target {
			differing = append(differing, t)
		}
		done += t.Bytes
	}
	if err := p.source.run(ctx, "COMMIT"); err != nil {
		return nil, err
	}
	return differing, p.target.run(ctx, "COMMIT")
}

// digestAndUnlock holds no lock afterwards, behind which a TRUNCATE would wait for the whole comparison.
func digestAndUnlock(ctx context.Context, conn session, t table) (string, error) {
	if err := conn.run(ctx, "SAVEPOINT unlocked"); err != nil {
		return "", err
	}
	sum, err := digest(ctx, conn, t)
	if err != nil {
		return "", err
	}
	return sum, conn.run(ctx, "ROLLBACK TO unlocked; RELEASE unlocked")
}

// digest does not depend on the order of the rows. Hash partitions rest on that function, so no version changes it.
func digest(ctx context.Context, conn session, t table) (string, error) {
	const query = `SELECT count(*) || ' ' || coalesce(sum(hashtextextended(ROW(%s)::text COLLATE "C", 0)), 0)
		FROM ONLY %s`
	return valueOf[string](ctx, conn, fmt.Sprintf(query, t.Columns, t.Name))
}
