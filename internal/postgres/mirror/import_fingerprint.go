package mirror

import (
	"context"
	"strings"
)

// Every change gives a row of a catalog a new xmin, which is cheap to add up. But routine work changes rows too:
// TRUNCATE those of pg_class, REFRESH MATERIALIZED VIEW replaces the index of a TOAST table, and REINDEX CONCURRENTLY
// any index. Where such work shows, the rows are read, less what it changes.

const (
	lastingRelations = "(SELECT oid FROM pg_class WHERE relpersistence <> 't' AND relkind NOT IN ('t', 'i'))"
	lastingSchemas   = "(SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_')"
)

// catalogsByContent gives the values to hash, each with the rows that have it.
var catalogsByContent = []struct{ value, rows string }{
	{
		`ROW(oid, relname, relnamespace, relowner, relacl, reloptions, relpersistence, relreplident,
			relrowsecurity, relforcerowsecurity)`,
		"pg_class WHERE oid IN " + lastingRelations,
	},
	{
		// A rebuilt index has lost the places that its expressions had in their statement.
		`ROW(indrelid, relname, relam, reloptions, indisunique, indisreplident, indkey, indclass, indcollation,
			indoption, regexp_replace(concat(indexprs, '|', indpred), ' :\w*location -?\d+', '', 'g'))`,
		"pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indisvalid AND indrelid IN " + lastingRelations,
	},
	{"to_jsonb(c) - 'conindid'", "pg_constraint c WHERE connamespace IN " + lastingSchemas},
	{"to_jsonb(t) - 'tgconstrindid'", "pg_trigger t WHERE tgrelid IN " + lastingRelations},
	{
		"ROW(classoid, coalesce(relname::text, objoid::text), objsubid, description)",
		`pg_description LEFT JOIN pg_class c ON classoid = 'pg_class'::regclass AND c.oid = objoid AND relkind = 'i'
			WHERE classoid <> 'pg_publication'::regclass AND objoid >= 16384`,
	},
	{"r", "pg_roles r"},
}

var catalogsByXmin = []string{
	"pg_attribute WHERE attrelid IN " + lastingRelations,
	"pg_attrdef WHERE adrelid IN " + lastingRelations,
	"pg_rewrite WHERE ev_class IN " + lastingRelations,
	"pg_sequence WHERE seqrelid IN " + lastingRelations,
	"pg_inherits WHERE inhrelid IN " + lastingRelations,
	"pg_proc WHERE pronamespace IN " + lastingSchemas,
	"pg_type WHERE typnamespace IN " + lastingSchemas,
	"pg_namespace WHERE oid IN " + lastingSchemas,
	"pg_description WHERE objoid < 16384",
	"pg_policy", "pg_enum", "pg_extension", "pg_default_acl", "pg_operator", "pg_cast", "pg_collation",
	"pg_statistic_ext", "pg_event_trigger", "pg_foreign_server", "pg_foreign_table", "pg_ts_config_map",
	"pg_auth_members",
}

// fingerprint changes with any DDL that a dump would show, but for that on temporary tables.
func fingerprint(ctx context.Context, conn session) (string, error) {
	// The rows that users have added to these are in the dump, and are not published.
	catalogs, err := columnOf[string](ctx, conn, `SELECT relation::regclass::text
		FROM pg_extension, unnest(extconfig) relation JOIN pg_class c ON c.oid = relation
		WHERE relkind = 'r' AND has_table_privilege(relation, 'SELECT') ORDER BY 1`)
	if err != nil {
		return "", err
	}
	catalogs = append(catalogs, catalogsByXmin...)
	if conn.isSuperuser() {
		catalogs = append(catalogs, "pg_authid")
	}
	var parts []string
	for _, catalog := range catalogsByContent {
		parts = append(parts, "SELECT sum(hashtextextended(("+catalog.value+")::text, 0)) FROM "+catalog.rows)
	}
	for _, catalog := range catalogs {
		parts = append(parts, "SELECT count(*) || ' ' || sum(xmin::text::int8) FROM "+catalog)
	}
	all := "concat_ws('|', (" + strings.Join(parts, "), (") + "))"
	return valueOf[string](ctx, conn, "SELECT hashtextextended("+all+", 0)::text")
}
