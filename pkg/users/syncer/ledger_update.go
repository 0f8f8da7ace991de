package syncer

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/pkg/users"
)

// shortMemory lasts as long as its Server.
type shortMemory struct{ ledger []byte }

func (m *shortMemory) Load(context.Context) ([]byte, error) { return m.ledger, nil }

func (m *shortMemory) Save(_ context.Context, ledger []byte) error {
	m.ledger = ledger
	return nil
}

// readCatalog reads what the ledger and the plans go by.
func (s *Server) readCatalog(ctx context.Context, conn *pgx.Conn, spec users.Spec) (catalog, error) {
	have, err := readRoles(ctx, conn, s.Passwords)
	if err != nil {
		return have, err
	}
	if err := have.readDatabases(ctx, conn, spec); err != nil {
		return have, err
	}
	have.inside, have.unread = map[Object]identity{}, map[string]error{}
	for _, database := range spec.Databases {
		if database.Absent || have.yetToMake(database.Name) || len(requestsInside(database)) == 0 {
			continue
		}
		if err := s.readInside(ctx, &have, database.Name); err != nil {
			have.unread[database.Name] = err
		}
	}
	return have, nil
}

func (s *Server) readInside(ctx context.Context, have *catalog, database string) error {
	conn, err := s.connect(ctx, database, have.version)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	object := Object{Database: database}
	id := identity{DatabaseOID: have.databases[database].oid}
	const sql = `SELECT 'schema', nspname, oid FROM pg_namespace
			UNION ALL SELECT 'extension', extname, oid FROM pg_extension`
	return each(ctx, conn, sql, nil, []any{&object.Kind, &object.Name, &id.OID}, func() { have.inside[object] = id })
}

// updateLedger enters a spec in the ledger, and adds to the catalog what may then be done.
// The ledger is saved first, so no crash can make an entry act on a second object.
func (s *Server) updateLedger(ctx context.Context, conn *pgx.Conn, spec users.Spec, have *catalog) error {
	if s.Memory == nil {
		s.Memory = &shortMemory{}
	}
	stored, err := s.Memory.Load(ctx)
	if err != nil {
		return fmt.Errorf("read the ledger of users and databases: %w", err)
	}
	last, err := decodeLedger(stored)
	if err != nil {
		return err
	}
	witness, hasWitness := have.roles[s.Witness]
	_, witnessNote := splitComment(witness.comment)
	next, err := last.enter(observation{
		spec: spec, edition: s.Edition, data: s.Data, have: *have,
		witnessed: witnessNote.Requests, mayLoseCommits: s.MayLoseCommits,
	})
	if err != nil {
		return err
	}
	encoded, err := next.encode()
	if err != nil {
		return err
	}
	if !bytes.Equal(encoded, stored) {
		if err := s.Memory.Save(ctx, encoded); err != nil {
			return fmt.Errorf("save the ledger of users and databases: %w", err)
		}
	}
	if hasWitness && witnessNote.Requests != next.Requests {
		sql := amendNote(s.Witness, witness.comment, func(n *note) { n.Requests = next.Requests })
		if _, err := conn.Exec(ctx, sql); err != nil {
			return fmt.Errorf("note the ledger's count on the role %q: %w", s.Witness, err)
		}
	}
	have.toDrop = next.toDrop()
	have.removed = next.Removed
	have.made = next.Made
	return nil
}
