package syncer

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/pkg/users"
)

// Default roles get their rights on each object once, so that a REVOKE stands. This
// file decides whether a right that an object lacks was never given, or was taken back.

// coverage says how far a scope's objects have been given their rights. It is kept in the
// note of the scope's reader, so it moves with the grants through failovers and restores.
type coverage struct {
	place
	// UpTo is the highest OID among the objects at the last whole check. It is zero
	// until the first one has ended.
	UpTo uint32 `json:"upTo,omitempty"`
}

// place is where a coverage holds. A dump takes the note along, and numbers the objects anew.
type place struct {
	Cluster  string `json:"cluster,omitempty"`
	Database uint32 `json:"database"`
	Schema   uint32 `json:"schema,omitempty"`
}

// stage is the kind of check that a scope is due for.
type stage int

const (
	// stageFirst covers every object, since the default roles are new here.
	stageFirst stage = iota
	// stageInherited is for default roles that had their rights before there was a coverage,
	// as after an upgrade or an import. What they lack now may have been revoked.
	stageInherited
	// stageRoutine covers the objects that were made since the last check.
	stageRoutine
)

func stageOf(noted coverage, here place, hasDefaults bool) stage {
	switch {
	case noted.place == here && noted.UpTo > 0:
		return stageRoutine
	case noted.place != here && hasDefaults:
		return stageInherited
	}
	return stageFirst
}

// missingRight is a right that an existing object does not give to a default role by name.
type missingRight struct {
	right
	// object is spelled by the server, as SQL.
	object string
	oid    uint32
	owner  string
	// untouched means that nothing was ever granted or revoked on the object.
	untouched bool
	// mentionsScope means that one of the scope's roles has some right on it.
	mentionsScope bool
	// shared means that a role other than the owner has some right on it.
	shared bool
	// held means that the role has the right in another way, as through PUBLIC.
	held bool
}

// check is one look at a scope.
type check struct {
	stage stage
	upTo  uint32
	// coveredCreators are the roles whose new objects get the scope's rights from the start.
	coveredCreators map[string]bool
}

// grants reports whether a missing right is to be granted. If it may have been revoked, it is not.
func (c check) grants(l missingRight) bool {
	switch {
	case c.stage == stageFirst, l.untouched:
		return true
	case c.stage == stageInherited:
		// This gives nothing new, and keeps a later REVOKE FROM PUBLIC from locking the role out.
		return l.held
	case l.class == "DATABASE", l.oid <= c.upTo:
		return false
	case l.mentionsScope, c.coveredCreators[l.owner]:
		// It is new, but has had the rights already.
		return false
	}
	// A list that has only the owner comes from a REVOKE. On a routine or a type, that is
	// the customary one of PUBLIC's rights. On anything else PUBLIC had none to take.
	return l.shared || l.class == "ROUTINE" || l.class == "TYPE"
}

// objectsSQL lists the objects of the schema $1, or of all if that is empty.
// Objects of PostgreSQL itself have numbers below 16384.
const objectsSQL = `WITH spaces AS (
		SELECT tableoid, oid, nspowner, nspacl FROM pg_namespace
		WHERE NOT starts_with(nspname, 'pg_') AND nspname <> 'information_schema' AND $1::text IN ('', nspname)
	), objects(class, catalog, object, owner, acl) AS (
		SELECT 'DATABASE', tableoid, oid, datdba, datacl FROM pg_database WHERE datname = current_database()
		UNION ALL SELECT 'SCHEMA', * FROM spaces
		UNION ALL SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, tableoid, oid, relowner, relacl
			FROM pg_class
			WHERE oid >= 16384 AND strpos('rpvmfS', relkind::text) > 0 AND relnamespace IN (SELECT oid FROM spaces)
		UNION ALL SELECT 'ROUTINE', tableoid, oid, proowner, proacl FROM pg_proc
			WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM spaces)
		UNION ALL SELECT 'TYPE', tableoid, oid, typowner, typacl FROM pg_type
			WHERE oid >= 16384 AND typnamespace IN (SELECT oid FROM spaces)
	)`

// missingRightsSQL leaves out what belongs to an extension, a superuser's routines, and creating
// in a superuser's schemas: those are closed on purpose. It also leaves out the types that
// are open to all, as those of rows and arrays always are.
const missingRightsSQL = objectsSQL + `, wanted AS (
		SELECT class, grantee, privilege, r.oid AS role
		FROM unnest($2::text[], $3::text[], $4::text[]) given(class, grantee, privilege)
			JOIN pg_roles r ON rolname = grantee
	)
	SELECT class, wanted.grantee, privilege, (pg_identify_object(catalog, object, 0)).identity,
			object, pg_get_userbyid(owner),
		acl IS NULL,
		EXISTS (SELECT FROM aclexplode(acl) item
			WHERE item.grantee <> owner AND item.grantee IN (SELECT role FROM wanted)),
		EXISTS (SELECT FROM aclexplode(acl) item WHERE item.grantee <> owner),
		coalesce(CASE class
			WHEN 'DATABASE' THEN has_database_privilege(role, object, privilege)
			WHEN 'SCHEMA' THEN has_schema_privilege(role, object, privilege)
			WHEN 'ROUTINE' THEN has_function_privilege(role, object, privilege)
			WHEN 'TYPE' THEN has_type_privilege(role, object, privilege)
			WHEN 'SEQUENCE' THEN has_sequence_privilege(role, object, privilege)
			ELSE has_table_privilege(role, object, privilege)
		END, false)
	FROM objects JOIN wanted USING (class)
	WHERE CASE
		WHEN role = owner OR acl @> makeaclitem(role, owner, privilege, false) THEN false
		WHEN class = 'TYPE' AND acl IS NULL THEN false
		WHEN owner = ANY ($5::oid[]) AND (class = 'ROUTINE' OR class = 'SCHEMA' AND privilege = 'CREATE') THEN false
		ELSE pg_has_role(owner, 'USAGE')
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = object AND deptype = 'e')
	END`

// readMissingRights calls visit with each right that an object of a scope does not give.
func readMissingRights(
	ctx context.Context, conn *pgx.Conn, s users.Scope, superusers []uint32, visit func(missingRight),
) error {
	var classes, grantees, privileges []string
	for _, r := range scopeRights(s) {
		classes = append(classes, r.class)
		grantees = append(grantees, r.grantee)
		privileges = append(privileges, r.privilege)
	}
	var l missingRight
	var object *string
	args := []any{s.Schema, classes, grantees, privileges, superusers}
	columns := []any{
		&l.class, &l.grantee, &l.privilege, &object, &l.oid, &l.owner,
		&l.untouched, &l.mentionsScope, &l.shared, &l.held,
	}
	err := each(ctx, conn, missingRightsSQL, args, columns, func() {
		// An object that was dropped while the query ran has no name.
		if object != nil {
			l.object = *object
			visit(l)
		}
	})
	if err != nil {
		return fmt.Errorf("list the grants: %w", err)
	}
	return nil
}

// readExtent gives the coverage that a scope would have if all its present objects were covered.
func readExtent(ctx context.Context, conn *pgx.Conn, s users.Scope, cluster string) (coverage, error) {
	extent := coverage{place: place{Cluster: cluster}}
	err := conn.QueryRow(ctx, objectsSQL+` SELECT max(object) FILTER (WHERE class = 'DATABASE'),
			coalesce(max(object) FILTER (WHERE class = 'SCHEMA' AND $1::text <> ''), 0),
			coalesce(max(object) FILTER (WHERE class <> 'DATABASE'), 1)
		FROM objects`, s.Schema).Scan(&extent.Database, &extent.Schema, &extent.UpTo)
	if err != nil {
		return extent, fmt.Errorf("look for new objects: %w", err)
	}
	return extent, nil
}

// coveredCreatorsOf is the set of the roles whose default privileges give any of a scope's rights.
func coveredCreatorsOf(s users.Scope, defaults []defaultPrivilege) map[string]bool {
	wanted, coveredCreators := scopeRights(s), map[string]bool{}
	for _, p := range defaults {
		if slices.Contains(wanted, p.right) {
			coveredCreators[p.creator] = true
		}
	}
	return coveredCreators
}
