package syncer

import (
	"testing"

	"github.com/howdah-pg/howdah/pkg/users"
)

func TestASchemasDefaultRolesReachOnlyThatSchema(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		spec := users.Spec{
			Roles: []users.Role{
				user("boss", "shop_owner"),
				user("maker", "shop_sales_owner"),
				user("clerk", "shop_sales_writer"),
				user("viewer", "shop_sales_reader"),
				user("auditor", "shop_reader"),
			},
			Databases: []users.Database{
				{
					Name:         "shop",
					DefaultRoles: true,
					Schemas: []users.Schema{
						{Name: "sales", DefaultRoles: true},
						{Name: "staff", DefaultRoles: true},
					},
				},
			},
		}
		b.converge(spec)
		b.expect("maker", "shop", "CREATE TABLE sales.orders (id serial); "+
			"SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'sales'", "shop_sales_owner")
		b.expect("boss", "shop", "CREATE TABLE sales.plans (); CREATE TABLE staff.pay ()", "")
		b.expect("clerk", "shop", "INSERT INTO sales.orders DEFAULT VALUES RETURNING id", "1")
		b.expect("viewer", "shop", "SELECT count(*) FROM sales.orders, sales.plans", "0")
		b.expect("auditor", "shop", "SELECT count(*) FROM sales.orders, staff.pay", "0")
		b.converge(spec)
		b.expect("viewer", "shop", "DELETE FROM sales.orders", "permission denied")
		b.expect("viewer", "shop", "SELECT has_table_privilege(oid, 'SELECT') FROM pg_class WHERE relname = 'pay'", "f")
		b.expect("maker", "shop", "CREATE TABLE staff.mine ()", "permission denied")

		b.expect("boss", "shop", "DROP TABLE staff.pay", "")
		spec.Databases[0].Schemas[1].Absent = true
		b.converge(spec)
		b.expect("boss", "shop", "SELECT count(*) FROM pg_roles WHERE rolname ~ '^shop_staff'", "0")
	})
}
