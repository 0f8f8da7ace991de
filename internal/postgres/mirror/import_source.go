package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// The source of an online import may be anyone's, and its login no superuser. So all that the import
// leaves there is a publication and a slot in each database, and DDL is noticed by a fingerprint.

const (
	importPublication = "howdah_import"
	importSlots       = "howdah__import_"
	oldestSource      = 12
)

// importScope leaves out the tables of extensions, which the login does not own. Its subscriptions wait for the
// standbys, since the source forgets a change once it is confirmed, and the cluster may fail over.
var importScope = scope{
	publication: importPublication,
	relations: usersRelations + ` AND NOT EXISTS (
		SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`,
	durability: "on",
}

// ForImport fits a login to one of the source's databases, with only such settings as any role may give.
func ForImport(config *pgx.ConnConfig, database string) *pgx.ConnConfig {
	config.Database = database
	maps.Copy(config.RuntimeParams, pgtext.Plain())
	maps.Copy(config.RuntimeParams, map[string]string{
		"application_name":                    "howdah import",
		"statement_timeout":                   "0",
		"lock_timeout":                        "0",
		"idle_in_transaction_session_timeout": "0",
		"default_transaction_read_only":       "off",
		"synchronous_commit":                  "local",
	})
	return config
}

// importState is the comment on the publication. The dump takes it to the copy.
type importState struct {
	Format int `json:"format"`
	// ID tells this import from another of the same database, which has taken the slot over.
	ID   string `json:"id"`
	Slot string `json:"slot"`
	// Keyless are the tables that have been given REPLICA IDENTITY FULL.
	Keyless         []keylessTable `json:"keyless,omitempty"`
	ConnectionLimit int            `json:"connectionLimit"`
	Fingerprint     string         `json:"fingerprint,omitempty"`
	// These are set only in the copy's first database. Closing says that a cut-over may have closed
	// the source, and Complete that the copy has everything.
	Closing  bool `json:"closing,omitempty"`
	Complete bool `json:"complete,omitempty"`
}

// keylessTable has names and no SQL, since the source's owner can write the comment.
type keylessTable struct {
	Schema     string `json:"schema"`
	Name       string `json:"name"`
	HadNothing bool   `json:"hadNothing,omitempty"`
}

func (t keylessTable) setIdentity(identity string) string {
	name := pgtext.Identifier(t.Schema) + "." + pgtext.Identifier(t.Name)
	return "ALTER TABLE IF EXISTS ONLY " + name + " REPLICA IDENTITY " + identity
}

func (t keylessTable) restoreIdentity() string {
	if t.HadNothing {
		return t.setIdentity("NOTHING")
	}
	return t.setIdentity("DEFAULT")
}

const importFormat = 1

// readImportState gives the zero value if there is no publication.
func readImportState(ctx context.Context, conn session) (state importState, err error) {
	const query = "SELECT coalesce(obj_description(oid, 'pg_publication'), '') FROM pg_publication WHERE pubname = $1"
	comment, err := valueOf[string](ctx, conn, query, importPublication)
	if errors.Is(err, pgx.ErrNoRows) {
		return state, nil
	}
	if err != nil {
		return state, err
	}
	if json.Unmarshal([]byte(comment), &state) != nil || state.Format != importFormat {
		return state, fmt.Errorf("the publication %s is not of this release of Howdah", importPublication)
	}
	return state, nil
}

func (s importState) comment() string {
	s.Format = importFormat
	encoded, _ := json.Marshal(s) // no field can fail
	return "COMMENT ON PUBLICATION howdah_import IS " + pgtext.Literal(string(encoded))
}

// PublishForImport comes before the dumps of an online import. It takes the place of an earlier one.
func PublishForImport(ctx context.Context, source Server, databases []string, id string) error {
	var load load
	for _, name := range databases {
		check := func(conn session) error { return checkImportable(ctx, conn, &load) }
		if err := source.visit(ctx, name, check); err != nil {
			return err
		}
	}
	if load.carriedBytes > carriedLimit {
		return errors.New(tooMuchToCarry)
	}
	for _, name := range databases {
		publish := func(conn session) error { return publishForImport(ctx, conn, id) }
		if err := source.visit(ctx, name, publish); err != nil {
			return err
		}
	}
	return nil
}

func checkImportable(ctx context.Context, conn session, load *load) error {
	if conn.version() < oldestSource {
		return fmt.Errorf("an online import needs PostgreSQL %d or later", oldestSource)
	}
	const query = `SELECT complaint FROM (VALUES
		('the source is a standby', pg_is_in_recovery()),
		('the source needs wal_level logical', current_setting('wal_level') <> 'logical'),
		('the login must have the rights of the database''s owner', (SELECT NOT pg_has_role(datdba, 'USAGE')
			FROM pg_database WHERE datname = current_database())),
		('another import is reading it', EXISTS (SELECT FROM pg_replication_slots
			WHERE active AND database = current_database() AND starts_with(slot_name, '` + importSlots + `')))
	) rules (complaint, applies) WHERE applies`
	obstacles, err := columnOf[string](ctx, conn, query)
	if err != nil {
		return err
	}
	notOwned := rule{
		"the login must have the rights of each table's owner",
		"SELECT " + qualifiedName + " " + importScope.loggedTables() + " AND NOT pg_has_role(c.relowner, 'USAGE')",
	}
	for _, r := range append([]rule{notOwned}, databaseRules...) {
		names, err := columnOf[string](ctx, conn, r.query)
		if err != nil {
			return err
		}
		if len(names) > 0 {
			obstacles = append(obstacles, r.about(names))
		}
	}
	if len(obstacles) > 0 {
		return errors.New(strings.Join(obstacles, "; "))
	}
	return load.add(ctx, conn)
}

func publishForImport(ctx context.Context, conn session, id string) error {
	if err := unpublishImport(ctx, conn); err != nil {
		return fmt.Errorf("remove what an earlier import has left: %w", err)
	}
	state := importState{ID: id}
	const query = "SELECT $1::text || oid, datconnlimit FROM pg_database WHERE datname = current_database()"
	if err := conn.QueryRow(ctx, query, importSlots).Scan(&state.Slot, &state.ConnectionLimit); err != nil {
		return err
	}
	const columns = "SELECT n.nspname::text, c.relname::text, c.relreplident = 'n' "
	keyless, err := rowsOf[keylessTable](ctx, conn, columns+importScope.loggedTables()+withoutKey)
	if err != nil {
		return err
	}
	state.Keyless = keyless
	if err := conn.run(ctx, "CREATE PUBLICATION howdah_import; "+state.comment()); err != nil {
		return err
	}
	for _, t := range keyless {
		if err := conn.runBriefly(ctx, t.setIdentity("FULL")); err != nil {
			return err
		}
	}
	tables, err := columnOf[string](ctx, conn, "SELECT 'ONLY ' || "+qualifiedName+" "+importScope.loggedTables())
	if err != nil {
		return err
	}
	for some := range slices.Chunk(tables, tablesAtOnce) {
		add := "ALTER PUBLICATION howdah_import ADD TABLE " + strings.Join(some, ", ")
		if err := conn.runBriefly(ctx, add); err != nil {
			return err
		}
	}
	state.Fingerprint, err = fingerprint(ctx, conn)
	if err != nil {
		return err
	}
	return conn.run(ctx, state.comment())
}

// SnapshotForImport makes a database's slot, and calls dump with the snapshot that ends where the slot begins.
func SnapshotForImport(ctx context.Context, source Server, database string, dump func(snapshot string) error) error {
	var state importState
	err := source.visit(ctx, database, func(conn session) (err error) {
		state, err = readImportState(ctx, conn)
		return err
	})
	if err != nil {
		return err
	}
	exporter, err := source.openForReplication(ctx, database)
	if err != nil {
		return err
	}
	defer exporter.Close(ctx)
	_, snapshot, err := exportSnapshot(ctx, exporter, pgtext.Identifier(state.Slot))
	if err != nil {
		return fmt.Errorf("make a slot: %w", err)
	}
	return dump(snapshot)
}

// WithdrawImport removes what an import has left in its source, unless another has taken its place.
func WithdrawImport(ctx context.Context, source Server, databases []string, id string) error {
	var failures []error
	for _, name := range databases {
		failures = append(failures, source.visit(ctx, name, func(conn session) error {
			state, err := readImportState(ctx, conn)
			if err != nil || state.ID != id {
				return err
			}
			return unpublishImport(ctx, conn)
		}))
	}
	return errors.Join(failures...)
}

// unpublishImport is for both sides, since the dump has copied the publication.
func unpublishImport(ctx context.Context, conn session) error {
	state, err := readImportState(ctx, conn)
	if err != nil || state.ID == "" {
		return err
	}
	const dropSlot = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE slot_name = $1 AND database = current_database()`
	// Its reader may take a moment to notice that it has been hung up on.
	err = repeatWhile(ctx, objectInUse, func() error {
		_, err := conn.Exec(ctx, dropSlot, state.Slot)
		return err
	})
	if err != nil {
		return err
	}
	// The comment must last until the tables are as they were, and those may not lose their identity before.
	if err := conn.run(ctx, "ALTER PUBLICATION howdah_import SET (publish = 'insert')"); err != nil {
		return err
	}
	for _, t := range state.Keyless {
		if err := conn.runBriefly(ctx, t.restoreIdentity()); err != nil {
			return err
		}
	}
	return conn.run(ctx, "DROP PUBLICATION howdah_import")
}
