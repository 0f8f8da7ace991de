package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// missingLibraryQuery gives the first library that is not installed, with the setting that names it.
// lists is a query for settings and their values. A library that is searched for elsewhere is left out.
func missingLibraryQuery(lists string) string {
	return `SELECT library || ' of ' || name
		FROM (` + lists + `) lists (name, list),
			regexp_split_to_table(list, ',') entry, btrim(entry, ' "') library,
			LATERAL (SELECT CASE
					WHEN library LIKE '/%' THEN library
					WHEN library LIKE '$libdir/%' THEN setting || substr(library, length('$libdir/'))
					WHEN library !~ '^[^/]+$' THEN NULL
					WHEN lists.name = 'local_preload_libraries' THEN setting || '/plugins/' || library
					WHEN current_setting('dynamic_library_path') = '$libdir' THEN setting || '/' || library
				END FROM pg_config WHERE pg_config.name = 'PKGLIBDIR') file (path)
		WHERE path IS NOT NULL AND pg_stat_file(path, true) IS NULL AND pg_stat_file(path || '.so', true) IS NULL
		LIMIT 1`
}

// checkSessionLibraries says what is wrong with the libraries that each login is to load. PostgreSQL
// takes any name at a reload, and then ends every new session.
func checkSessionLibraries(ctx context.Context, conn *pgx.Conn, parameters map[string]string) (string, error) {
	var names, lists []string
	for name, value := range parameters {
		switch name := strings.ToLower(name); name {
		case "dynamic_library_path":
			// The running server may search elsewhere than it will with these parameters.
			return "", nil
		case "session_preload_libraries", "local_preload_libraries":
			names = append(names, name)
			lists = append(lists, value)
		}
	}
	if len(names) == 0 {
		return "", nil
	}
	query := missingLibraryQuery("SELECT * FROM unnest($1::text[], $2::text[]) ORDER BY 1")
	var missing *string
	if err := conn.QueryRow(ctx, "SELECT ("+query+")", names, lists).Scan(&missing); err != nil {
		return "", fmt.Errorf("look for the libraries that sessions load: %w", err)
	}
	if missing == nil {
		return "", nil
	}
	return fmt.Sprintf("the library %s is not installed, so no client could log in", *missing), nil
}
