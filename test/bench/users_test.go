//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// TestManyUsers gives every role a password, a membership and a setting, and every
// database its default roles, a schema and an extension.
func TestManyUsers(t *testing.T) {
	var spec users.Spec
	for i := range 1000 {
		verifier, _ := pgtext.Verifier("password", fmt.Append(nil, i))
		spec.Roles = append(spec.Roles, users.Role{
			Name: fmt.Sprint("user", i), Attributes: users.Attributes{Login: true}, Verifier: verifier,
			MemberOf: []string{fmt.Sprintf("db%d_writer", i%100)}, Parameters: map[string]string{"work_mem": "8MB"},
		})
	}
	for i := range 100 {
		spec.Databases = append(spec.Databases, users.Database{
			Name: fmt.Sprint("db", i), Owner: fmt.Sprint("user", i), DefaultRoles: true,
			Schemas: []users.Schema{{Name: "data"}}, Extensions: []users.Extension{{Name: "pgcrypto"}},
		})
	}
	for _, binDir := range pgtest.BinDirs() {
		config, _ := pgx.ParseConfig(
			pgtest.Start(t, binDir, "fsync=on", "shared_buffers=128MB").Conninfo(pgtest.Superuser, "postgres"),
		)
		var first time.Duration
		var later figures.Samples
		for pass := range 1 + *runs {
			began := time.Now()
			result, err := (&syncer.Server{Config: config}).Sync(t.Context(), spec)
			if err != nil || len(result.Failures) > 0 || pass > 0 && result.Steps > 0 {
				t.Fatal(result, err)
			}
			if pass == 0 {
				first = time.Since(began)
			} else {
				later.Add(time.Since(began))
			}
		}
		fmt.Printf(
			"PostgreSQL %d, 1,000 roles and 100 databases: %.1f s to make, %s for a pass that changes nothing\n",
			pgtest.Major(t, binDir),
			first.Seconds(),
			later.Summary(),
		)
	}
}
