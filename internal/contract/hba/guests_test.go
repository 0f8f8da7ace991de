package hba

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/users"
)

func TestARuleThatNamesAUserAndADatabaseMakesAGuest(t *testing.T) {
	logsIn := users.Attributes{Login: true}
	spec := users.Spec{
		Roles: []users.Role{
			{Name: "app", Attributes: logsIn},
			{Name: "shop", Attributes: logsIn},
			{Name: "ann", Attributes: logsIn, MemberOf: []string{"staff"}},
			{Name: "staff"},
		},
		Databases: []users.Database{{Name: "shop"}},
	}
	for line, want := range map[string]string{
		`hostssl shop app 10.0.0.0/8 scram-sha-256`:        "app",
		`hostssl a,"shop" app,stranger all scram-sha-256`:  "app",
		`hostssl /^sh +staff all scram-sha-256`:            "ann",
		`hostssl sameuser app,shop all scram-sha-256`:      "shop",
		`hostssl shop all all scram-sha-256`:               "",
		`hostssl all app all scram-sha-256`:                "",
		`hostssl other app all scram-sha-256`:              "",
		`hostssl shop app 10.0.0.0 255.0.0.0 reject # why`: "",
	} {
		got := WithGuests(desired.State{Version: 18, HBA: []string{line}, Users: spec})
		if guests := strings.Join(got.Databases[0].Guests, " "); guests != want {
			t.Errorf("%s: the guests are %q, want %q", line, guests, want)
		}
	}
}
