package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Survey is what an upgrade must know of the running server, beyond its schema.
type Survey struct {
	Version int
	// Superuser is as whom Howdah logs in, and InstallUser the role that initdb made.
	Superuser, InstallUser string
	Standby                bool
	Checksums              bool
	SegmentMB              int
	// Encoding, Collate and Ctype are those of template0.
	Encoding, Collate, Ctype string
	// Settings are all that the configuration files give. Some may be secret.
	Settings map[string]string

	Databases   []Database
	Extensions  []Extension
	Collations  []Collation
	Slots       []Slot
	Prepared    int
	Subscribers []string

	// NotOnline says why the upgrade cannot be an online one.
	NotOnline []string
	// Placement says why the directories are not fit for an upgrade with links, if they are not.
	Placement string
	// FreeBytes is the room on the volume, and CopiedBytes the size of the transaction logs, which are not linked.
	FreeBytes, CopiedBytes int64
}

// Database is a row of pg_database.
type Database struct {
	Name          string
	Open, Invalid bool
	// Provider is the letter of its default collation's.
	Provider string
}

// Extension is one that a database has.
type Extension struct{ Database, Name, Version string }

// Collation is one that a database uses.
type Collation struct {
	Provider, Locale string
	// Version is as the running server's library gives it.
	Version string
}

// Slot is a replication slot that is not one of the members' or storages'.
type Slot struct {
	Name          string
	Logical, Lost bool
}

// NamesAsStored comes before a query for names of databases, since a login must give the very bytes.
const NamesAsStored = "SET client_encoding = 'SQL_ASCII'"

// Connector logs in to a database of the running server as the superuser.
type Connector func(ctx context.Context, database string) (*pgx.Conn, error)

const (
	serverQuery = `SELECT current_setting('server_version_num')::int / 10000, session_user::text,
			(SELECT rolname::text FROM pg_authid WHERE oid = 10), pg_is_in_recovery(),
			current_setting('data_checksums')::bool,
			(SELECT setting::int8 >> 20 FROM pg_settings WHERE name = 'wal_segment_size'),
			pg_encoding_to_char(encoding)::text, datcollate, datctype, (SELECT count(*) FROM pg_prepared_xacts),
			(SELECT coalesce(array_agg(subname::text ORDER BY subname), '{}') FROM pg_subscription),
			(SELECT jsonb_object_agg(lower(name), setting ORDER BY seqno) FROM pg_file_settings WHERE name IS NOT NULL)
		FROM pg_database WHERE datname = 'template0'`
	databasesQuery = `SELECT datname::text, datallowconn, datconnlimit = -2, datlocprovider::text
		FROM pg_database WHERE datname <> 'template0' ORDER BY datname`
	slotsQuery = `SELECT slot_name::text, slot_type = 'logical', wal_status IS NOT DISTINCT FROM 'lost'
		FROM pg_replication_slots WHERE NOT temporary
			AND (slot_type = 'logical' OR NOT starts_with(slot_name, 'howdah_') OR starts_with(slot_name, $1))
		ORDER BY slot_name`
	extensionsQuery = `SELECT '', extname::text, extversion FROM pg_extension ORDER BY extname`
	// The column with ICU's locale was renamed in 17, so it is read from the row as JSON.
	collationsQuery = `SELECT provider, locale, version FROM (
			SELECT datlocprovider::text, pg_database_collation_actual_version(oid),
				coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale', datcollate)
			FROM pg_database d WHERE datname = current_database()
			UNION SELECT collprovider::text, pg_collation_actual_version(oid),
				coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate)
			FROM pg_collation c WHERE collprovider <> 'd' AND oid IN (
				SELECT unnest(indcollation::oid[]) FROM pg_index
				UNION SELECT unnest(partcollation::oid[]) FROM pg_partitioned_table)
		) used (provider, version, locale) WHERE version IS NOT NULL AND provider IN ('c', 'i')`
)

// TakeSurvey reads the catalogs of every database. siteSlots begins the names of the slots for other sites.
func TakeSurvey(ctx context.Context, conn *pgx.Conn, connect Connector, siteSlots string) (s Survey, err error) {
	err = conn.QueryRow(ctx, serverQuery).Scan(
		&s.Version, &s.Superuser, &s.InstallUser, &s.Standby, &s.Checksums, &s.SegmentMB,
		&s.Encoding, &s.Collate, &s.Ctype, &s.Prepared, &s.Subscribers, &s.Settings)
	if err != nil {
		return s, fmt.Errorf("read the server's settings: %w", err)
	}
	s.Slots, err = collect[Slot](ctx, conn, slotsQuery, siteSlots)
	if err != nil {
		return s, fmt.Errorf("list the slots: %w", err)
	}
	if _, err := conn.Exec(ctx, NamesAsStored); err != nil {
		return s, err
	}
	s.Databases, err = collect[Database](ctx, conn, databasesQuery)
	if err != nil {
		return s, fmt.Errorf("list the databases: %w", err)
	}
	for _, database := range s.Databases {
		if !database.Open || database.Invalid {
			continue
		}
		if err := s.visit(ctx, connect, database.Name); err != nil {
			return s, fmt.Errorf("read the catalog of database %q: %w", database.Name, err)
		}
	}
	return s, nil
}

func (s *Survey) visit(ctx context.Context, connect Connector, database string) error {
	conn, err := connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	extensions, err := collect[Extension](ctx, conn, extensionsQuery)
	if err != nil {
		return err
	}
	for _, extension := range extensions {
		extension.Database = database
		s.Extensions = append(s.Extensions, extension)
	}
	collations, err := collect[Collation](ctx, conn, collationsQuery)
	for _, collation := range collations {
		if !slices.Contains(s.Collations, collation) {
			s.Collations = append(s.Collations, collation)
		}
	}
	return err
}

func collect[Row any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]Row, error) {
	rows, _ := conn.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
}
