package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// The primary puts back what Howdah needs in the catalogs, whoever has changed it: the
// superuser's login, OwnDatabase, and the role of the standbys with its rights.

// replicatorFunctions are those that pg_rewind calls, and the agent around a rewind or a clone.
// Replication can read every file already.
var replicatorFunctions = []string{
	"pg_ls_dir(text, boolean, boolean)", "pg_stat_file(text, boolean)",
	"pg_read_binary_file(text)", "pg_read_binary_file(text, bigint, bigint, boolean)",
	"pg_control_checkpoint()", "pg_current_wal_flush_lsn()", "pg_current_wal_insert_lsn()", "pg_current_xact_id()",
	"pg_is_in_recovery()", "pg_tablespace_location(oid)", "current_setting(text)", "set_config(text, text, boolean)",
}

// absenceGrace lets a script that has dropped OwnDatabase make it again.
const absenceGrace = 2 * time.Second

// catalogState is what the catalogs say of those things.
type catalogState struct {
	SuperuserLogsIn bool
	// DatabaseExists, DatabaseOpen and DatabaseWhole are about OwnDatabase.
	DatabaseExists, DatabaseOpen, DatabaseWhole bool
	// The rest is about the role of the standbys.
	// RoleID is zero if there is no such role.
	RoleID        uint32
	RoleFit       bool
	Verifier      string
	RoleHasRights bool
}

var catalogStateQuery = `SELECT (SELECT rolcanlogin FROM pg_authid WHERE rolname = session_user),
		d.oid IS NOT NULL, coalesce(datallowconn, false), coalesce(datconnlimit <> -2, true),
		coalesce(r.oid, 0),
		coalesce(rolcanlogin AND (rolreplication OR rolsuper) AND rolinherit AND rolconnlimit < 0
			AND coalesce(rolvaliduntil, 'infinity') = 'infinity', false),
		coalesce(rolpassword, ''),
		coalesce(has_database_privilege(r.oid, d.oid, 'CONNECT') AND pg_has_role(r.oid, 'pg_checkpoint', 'USAGE')
			AND ` + mayExecuteAll("r.oid") + `, false)
	FROM (SELECT) one LEFT JOIN pg_database d ON datname = '` + OwnDatabase + `' LEFT JOIN pg_authid r ON rolname = $1`

// mayExecuteAll gives the SQL condition that a role may call all of replicatorFunctions.
func mayExecuteAll(role string) string {
	conditions := make([]string, len(replicatorFunctions))
	for i, function := range replicatorFunctions {
		conditions[i] = fmt.Sprintf("has_function_privilege(%s, '%s'::regprocedure, 'EXECUTE')", role, function)
	}
	return strings.Join(conditions, " AND ")
}

// catalogKeeper is what one round of keepCatalogs leaves for the next.
type catalogKeeper struct {
	// absentSince is when OwnDatabase was first missed.
	absentSince time.Time
	// login and verifier were last seen to go together, which is slow to work out.
	login    desired.Login
	verifier string
	// roleName and roleID are those of the role of the standbys, when it was last seen.
	roleName string
	roleID   uint32
}

func (k *catalogKeeper) passwordIsSet(login desired.Login, verifier string) bool {
	known := k.login == login && k.verifier == verifier
	if login.Password != "" && !known && !pgtext.VerifierMatches(verifier, login.Password) {
		return false
	}
	k.login = login
	k.verifier = verifier
	return true
}

// keepCatalogs reports whether other members can now copy this primary.
func (s *Server) keepCatalogs(ctx context.Context, conn *pgx.Conn, keeper *catalogKeeper) (clonable bool, err error) {
	state := s.desired()
	rows, _ := conn.Query(ctx, catalogStateQuery, state.Replication.Name)
	found, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[catalogState])
	if err != nil {
		return false, fmt.Errorf("read Howdah's roles: %w", err)
	}
	if !found.SuperuserLogsIn {
		if err := execute(ctx, conn, "ALTER ROLE SESSION_USER LOGIN"); err != nil {
			return false, err
		}
		s.notePutBack("the superuser's right to log in")
	}
	if err := s.keepOwnDatabase(ctx, conn, found, keeper); err != nil {
		return false, err
	}
	// A login that is new to this agent is no change by hand.
	wasInPlace := keeper.login == state.Replication
	if !found.RoleFit || !keeper.passwordIsSet(state.Replication, found.Verifier) {
		if err := makeReplicator(ctx, conn, state, found.Verifier); err != nil {
			return false, err
		}
		if wasInPlace {
			s.notePutBack("the attributes and password of the role " + state.Replication.Name)
		}
	}
	if err := keeper.endStreamsOfFormerRole(ctx, conn, state.Replication.Name, found.RoleID); err != nil {
		return false, err
	}
	// The rights on functions are kept in each database.
	if !found.DatabaseOpen || isBorrowed(conn) {
		return false, nil
	}
	if !found.RoleHasRights {
		if err := grantToReplicator(ctx, conn, state.Replication.Name); err != nil {
			return false, err
		}
		if wasInPlace {
			s.notePutBack("the rights of the role " + state.Replication.Name)
		}
	}
	return true, nil
}

// endStreamsOfFormerRole is for a role that was renamed or dropped, and has been made again.
// Its standbys stream on as the former one, and do not count until they have logged in again.
func (k *catalogKeeper) endStreamsOfFormerRole(ctx context.Context, conn *pgx.Conn, name string, id uint32) error {
	if id == 0 {
		return nil
	}
	if name == k.roleName && id != k.roleID {
		const query = `SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
			WHERE usesysid = $1 AND backend_type = 'walsender' AND datid IS NULL`
		if _, err := conn.Exec(ctx, query, k.roleID); err != nil {
			return fmt.Errorf("end the streams of the former role %s: %w", name, err)
		}
	}
	k.roleName = name
	k.roleID = id
	return nil
}

// keepOwnDatabase leaves it closed to ordinary roles, as whoever dropped or closed it meant it to be.
func (s *Server) keepOwnDatabase(ctx context.Context, conn *pgx.Conn, found catalogState, keeper *catalogKeeper) error {
	const closeToPublic = "REVOKE ALL ON DATABASE " + OwnDatabase + " FROM PUBLIC"
	if found.DatabaseExists {
		keeper.absentSince = time.Time{}
	} else if keeper.absentSince.IsZero() {
		keeper.absentSince = time.Now()
	}
	var statements []string
	switch {
	case !found.DatabaseWhole:
		return errors.New(`the database "` + OwnDatabase + `" is half dropped; finish that with DROP DATABASE`)
	case found.DatabaseOpen:
		return nil
	case found.DatabaseExists:
		statements = []string{closeToPublic, "ALTER DATABASE " + OwnDatabase + " ALLOW_CONNECTIONS true"}
	case time.Since(keeper.absentSince) < absenceGrace:
		return nil
	default:
		statements = []string{"CREATE DATABASE " + OwnDatabase + " TEMPLATE template0", closeToPublic}
	}
	if err := execute(ctx, conn, statements...); err != nil {
		return err
	}
	s.notePutBack(`the database "` + OwnDatabase + `", which ordinary roles now need a grant to enter`)
	return nil
}

func makeReplicator(ctx context.Context, conn *pgx.Conn, state desired.State, verifier string) (err error) {
	if password := state.Replication.Password; password != "" && !pgtext.VerifierMatches(verifier, password) {
		verifier, err = pgtext.Verifier(password, []byte(rand.Text()))
		if err != nil {
			return err
		}
	}
	if !pgtext.IsVerifier(verifier) {
		// It is one that a person has set in an older form, and that nothing uses.
		verifier = ""
	}
	return syncer.SyncRole(ctx, conn, users.Role{
		Name:     state.Replication.Name,
		Verifier: verifier,
		Attributes: users.Attributes{
			Login:       true,
			Replication: true,
			Superuser:   state.Replication.Name == state.Superuser,
		},
	})
}

func grantToReplicator(ctx context.Context, conn *pgx.Conn, role string) error {
	name := pgtext.Identifier(role)
	inherit := ""
	if pgtext.Major(conn.PgConn().ParameterStatus("server_version")) >= 16 {
		inherit = " WITH INHERIT TRUE"
	}
	return execute(ctx, conn,
		"GRANT CONNECT ON DATABASE "+OwnDatabase+" TO "+name,
		"GRANT EXECUTE ON FUNCTION "+strings.Join(replicatorFunctions, ", ")+" TO "+name,
		"GRANT pg_checkpoint TO "+name+inherit)
}

func (s *Server) notePutBack(what string) {
	s.putBack.note(time.Now(), what)
	wake.Up(s.changed)
}
