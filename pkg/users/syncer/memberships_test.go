package syncer

import (
	"maps"
	"slices"
	"testing"

	"github.com/howdah-pg/howdah/pkg/users"
)

// The rules of pg_hba.conf are checked against Spec.Memberships, so it must say what a sync does.
func TestTheSpecsMembershipsAreThoseThatAreSynced(t *testing.T) {
	spec := users.Spec{
		Roles: []users.Role{
			{Name: "app", MemberOf: []string{"pg_monitor"}, TwinVerifier: verifierOf("next")},
			{Name: "seller"},
			{Name: "former", Absent: true, TwinVerifier: verifierOf("old")},
		},
		Databases: []users.Database{
			{Name: "old", Owner: "app", DefaultRoles: true, Absent: true},
			{Name: "shop", Owner: "app", DefaultRoles: true, Schemas: []users.Schema{
				{Name: "sales", Owner: "seller", DefaultRoles: true},
				{Name: "closed", DefaultRoles: true, Absent: true},
			}},
		},
	}
	want := map[string][]string{
		"app":               {"pg_monitor", "shop_owner"},
		users.Twin("app"):   {"app"},
		"seller":            {"shop_sales_owner"},
		"shop_reader":       nil,
		"shop_writer":       {"shop_reader"},
		"shop_owner":        {"shop_writer", "shop_sales_owner"},
		"shop_sales_reader": nil,
		"shop_sales_writer": {"shop_sales_reader"},
		"shop_sales_owner":  {"shop_sales_writer"},
	}
	if declared := spec.Memberships(); !maps.EqualFunc(declared, want, slices.Equal) {
		t.Errorf("the spec gives %v, want %v", declared, want)
	}
	synced := map[string][]string{}
	for _, role := range wantedRoles(spec, catalog{}) {
		synced[role.Name] = role.MemberOf
	}
	if !maps.EqualFunc(synced, want, slices.Equal) {
		t.Errorf("a sync makes %v, want %v", synced, want)
	}
}
