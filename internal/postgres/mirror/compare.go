package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// comparisons is how often a table must differ. One that is truncated after a snapshot seems empty in it.
const comparisons = 3

type table struct {
	Name  string
	Bytes int64
}

// pair is a session in one database on each side.
type pair struct {
	database
	source, target session
	// subscribes says that the database has tables.
	subscribes bool
}

func (m *Mirror) openPair(ctx context.Context, db database) (p pair, err error) {
	p.database = db
	p.subscribes = slices.Contains(m.subscribers, db)
	p.source, err = m.Source.open(ctx, db.Name)
	if err != nil {
		return p, err
	}
	p.target, err = m.Target.open(ctx, db.Name)
	if err != nil {
		p.source.Close(ctx)
	}
	return p, err
}

func (p pair) close(ctx context.Context) {
	p.source.Close(ctx)
	p.target.Close(ctx)
}

// onBoth reads the same thing on both sides at once.
func onBoth[T any](p pair, read func(session) (T, error)) (source, target T, err error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		source, err = read(p.source)
		return err
	})
	group.Go(func() (err error) {
		target, err = read(p.target)
		return err
	})
	err = group.Wait()
	return source, target, err
}

// compare reads every row of a database on both sides, as of one moment, while both go on changing.
func (m *Mirror) compare(ctx context.Context, db database) error {
	p, err := m.openPair(ctx, db)
	if err != nil {
		return err
	}
	defer p.close(ctx)
	tables, err := rowsOf[table](ctx, p.source, "SELECT "+qualifiedName+", pg_table_size(c.oid) "+loggedTables)
	if err != nil {
		return err
	}
	for range comparisons {
		if err := m.beginAtOneMoment(ctx, p); err != nil {
			return fmt.Errorf("take the same snapshot of database %s on both sides: %w", db.Name, err)
		}
		tables, err = m.differing(ctx, p, tables)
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
	// DDL would explain a difference, and a new copy mends that.
	if err := checkPublished(ctx, db, p.source); err != nil {
		return err
	}
	return brokenForGood("the copy of database %s differs in %s", db.Name, report.List(names))
}

// beginAtOneMoment leaves a transaction open on each side, and the two see the same commits. A new
// slot gives a snapshot together with its exact position, and the copy is held there for a moment.
func (m *Mirror) beginAtOneMoment(ctx context.Context, p pair) error {
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
	gate := m.tunnel.gates[p.slot()]
	gate.setLimit(0)
	defer gate.setLimit(noLimit)
	exporter, err := m.Source.openForReplication(ctx, p.Name)
	if err != nil {
		return err
	}
	defer exporter.Close(ctx)
	// The slot of an earlier comparison may take a moment to go.
	slot := fmt.Sprint(Slots, "snapshot_", exporter.PID())
	results, err := exporter.Exec(ctx,
		"CREATE_REPLICATION_SLOT "+slot+" TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')").ReadAll()
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	position, err := pgtext.ParseLSN(string(row[1]))
	if err != nil {
		return err
	}
	if err := p.source.run(ctx, begin+"SET TRANSACTION SNAPSHOT "+pgtext.Literal(string(row[2]))); err != nil {
		return err
	}
	gate.setLimit(ha.LSN(position))
	if err := awaitApplied(ctx, p.target, ha.LSN(position)); err != nil {
		return err
	}
	return p.target.run(ctx, begin+"SELECT")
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
func (m *Mirror) differing(ctx context.Context, p pair, tables []table) (differing []table, err error) {
	var total, done int64
	for _, t := range tables {
		total += t.Bytes
	}
	for _, t := range tables {
		m.tell("comparing database %s, %d%%", p.Name, done*10/max(total, 1)*10)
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
	sum, err := digest(ctx, conn, t.Name)
	if err != nil {
		return "", err
	}
	return sum, conn.run(ctx, "ROLLBACK TO unlocked; RELEASE unlocked")
}

// digest does not depend on the order of the rows. Hash partitions rest on that function, so no version changes it.
func digest(ctx context.Context, conn session, table string) (string, error) {
	const sums = `SELECT count(*) || ' ' || coalesce(sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0)), 0)`
	return valueOf[string](ctx, conn, sums+" FROM ONLY "+table+" t")
}
