package pooler

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/pooler/bouncer"
)

// defaults differ from PgBouncer's own, unless a user sets them.
var defaults = map[string]string{
	"max_client_conn":           "1000",
	"max_prepared_statements":   "200",
	"ignore_startup_parameters": "extra_float_digits", // JDBC sends it
	"server_connect_timeout":    "5",
	"server_login_retry":        "0.1",
	"tcp_keepidle":              "10",
	"tcp_keepintvl":             "2",
	"tcp_keepcnt":               "5",
	"log_connections":           "0",
	"log_disconnections":        "0",
	"log_stats":                 "0",
}

// nowhere refuses connections, until a server is known.
const nowhere = "127.0.0.1:1"

// files gives PgBouncer's configuration by file name. It refuses to start on a
// setting that it does not know, so only the known ones are written.
func (c Config) files(state desired.Pooler, address string, known map[string]bool) map[string]string {
	pool := c.pool(state)
	path := func(name string) string { return filepath.Join(c.Dir, name) }
	values := maps.Clone(defaults)
	maps.Copy(values, pool.Parameters)
	maps.DeleteFunc(values, func(name, _ string) bool { return !known[name] })
	maps.Copy(values, map[string]string{
		"listen_addr":          c.ListenHost,
		"listen_port":          strconv.Itoa(c.Port),
		"unix_socket_dir":      c.Dir,
		"listen_backlog":       "1024",
		"pool_mode":            "transaction",
		"auth_type":            "scram-sha-256",
		"auth_file":            path("users.txt"),
		"client_tls_sslmode":   "require",
		"client_tls_cert_file": path("server.pem"),
		"client_tls_key_file":  path("server.pem"),
		// Without this PgBouncer wants the system's CAs, which an image need not have.
		"client_tls_ca_file": path("ca.pem"),
		// No certificate has a pod's address. The login shows that the server holds the user's verifier.
		"server_tls_sslmode": "verify-ca",
		"server_tls_ca_file": path("ca.pem"),
	})
	if pool.Session {
		values["pool_mode"] = "session"
	}
	if state.Plain {
		values["client_tls_sslmode"] = "allow"
	}

	var config, users strings.Builder
	host, port, _ := net.SplitHostPort(cmp.Or(pool.Address, address, nowhere))
	fmt.Fprintf(&config, "[databases]\n* = host=%s port=%s\n[pgbouncer]\n", host, port)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&config, "%s = %s\n", name, values[name])
	}
	for _, login := range slices.Sorted(maps.Keys(state.Verifiers)) {
		fmt.Fprintf(&users, "%s %s\n", quoted(login), quoted(state.Verifiers[login]))
	}
	return map[string]string{
		bouncer.ConfigFile: config.String(),
		"users.txt":        users.String(),
		"server.pem":       state.Server.Cert + state.Server.Key,
		"ca.pem":           state.Server.CA,
	}
}

func (c Config) pool(state desired.Pooler) desired.Pool {
	if c.Replicas {
		return state.Replicas
	}
	return state.Primary
}

// quoted is a name as PgBouncer reads it, in its file of users and on its console.
func quoted(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
