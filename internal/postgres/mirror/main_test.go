package mirror

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func loginTo(server *pgtest.Server, user string) Server {
	return func(database string) (*pgx.ConnConfig, error) {
		config, err := pgx.ParseConfig(server.Conninfo(user, database))
		if err != nil {
			return nil, err
		}
		return ForImport(config, database), nil
	}
}

func ask(t *testing.T, server *pgtest.Server, database, query string) (answer string) {
	t.Helper()
	err := loginTo(server, pgtest.Superuser).visit(t.Context(), database, func(conn session) (err error) {
		if err := conn.run(t.Context(), "SET search_path = public"); err != nil {
			return err
		}
		answer, err = valueOf[string](t.Context(), conn, "SELECT ("+query+")::text")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return answer
}
