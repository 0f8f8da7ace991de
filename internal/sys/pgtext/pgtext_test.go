package pgtext_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// awkward gives distinct strings of at most 63 bytes, made of the pieces that
// mean something in one of the syntaxes.
func awkward(count int) []string {
	pieces := []string{
		`'`, `"`, `\`, `$$`, `%`, `/`, `../`, " ", "\t", "\n", "\r", "#", ",", "=", ":", "*", "+", "@", ";", "--",
		".", "(", "[", "^", `\n`, `\1`, "all", "A", "b", "é", "象", "🐘",
	}
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"all", "replication", "*", "/.*", "+postgres", "@file"}
	seen := map[string]bool{}
	for _, text := range texts {
		seen[text] = true
	}
	for len(texts) < count {
		var text string
		for range 1 + random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		if !seen[text] {
			seen[text] = true
			texts = append(texts, text)
		}
	}
	return texts
}

func TestEncodersAgainstPostgreSQL(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir)
		t.Run("SQL", func(t *testing.T) { testSQL(t, server) })
		t.Run("Setting", func(t *testing.T) { testSetting(t, server) })
		t.Run("Verifier", func(t *testing.T) { testVerifier(t, server) })
		t.Run("ConninfoAndPassfile", func(t *testing.T) { testLogin(t, server) })
		t.Run("HBA", func(t *testing.T) { testHBA(t, server) })
	})
}

func testSQL(t *testing.T, server *pgtest.Server) {
	conn := server.Conn(t, "postgres")
	for _, conforming := range []string{"on", "off"} {
		if _, err := conn.Exec(t.Context(), "SET standard_conforming_strings = "+conforming); err != nil {
			t.Fatal(err)
		}
		for _, text := range awkward(1000) {
			query := "SELECT " + pgtext.Literal(text) + " AS " + pgtext.Identifier(text)
			results, err := conn.PgConn().Exec(t.Context(), query).ReadAll()
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			value, name := string(results[0].Rows[0][0]), results[0].FieldDescriptions[0].Name
			if value != text || name != text {
				t.Errorf("%q came back as value %q and name %q", text, value, name)
			}
		}
	}
}

func testSetting(t *testing.T, server *pgtest.Server) {
	texts := awkward(1000)
	file := filepath.Join(server.DataDir, "postgresql.auto.conf")
	var lines string
	for i, text := range texts {
		lines += pgtext.Setting("test.p"+strconv.Itoa(i), text) + "\n"
	}
	write(t, file, lines)
	defer write(t, file, "")
	conn := server.Conn(t, "postgres")
	rows, _ := conn.Query(t.Context(), "SELECT setting FROM pg_file_settings WHERE name LIKE 'test.%' ORDER BY seqno")
	got, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(got) != len(texts) {
		t.Fatalf("read %d of %d settings: %v", len(got), len(texts), err)
	}
	for i := range texts {
		if got[i] != texts[i] {
			t.Errorf("%q came back as %q", texts[i], got[i])
		}
	}

	write(t, file, pgtext.Setting("test.a = 1\ntest.b", "2")+"\n")
	var read int
	const query = "SELECT count(*) FROM pg_file_settings WHERE name LIKE 'test.%'"
	if err := conn.QueryRow(t.Context(), query).Scan(&read); err != nil || read != 0 {
		t.Errorf("a name with a newline gave %d settings: %v", read, err)
	}
}

func testVerifier(t *testing.T, server *pgtest.Server) {
	conn := server.Conn(t, "postgres")
	for _, password := range []string{
		"plain", "tab\there", "I\u00adX", "\u2168", "a\u00a0b", "a\u200bb", "\u00ad", "e\u0301", "\u2168\u0007",
		"\u0627\u00a01", "\u0627\u00a0\u0628", "\u2168🐘", "a\u0340", "\u1d2c", "a\u1806\u2168",
	} {
		var stored string
		_, err := conn.Exec(t.Context(), "ALTER ROLE postgres PASSWORD "+pgtext.Literal(password))
		if err == nil {
			const query = "SELECT rolpassword FROM pg_authid WHERE rolname = 'postgres'"
			err = conn.QueryRow(t.Context(), query).Scan(&stored)
		}
		if err != nil {
			t.Fatal(err)
		}
		if !pgtext.VerifierMatches(stored, password) || pgtext.VerifierMatches(stored, password+"x") {
			t.Errorf("the server's verifier of %+q is not ours", password)
		}
	}
}

func testLogin(t *testing.T, server *pgtest.Server) {
	passfile := filepath.Join(server.Dir, "passfile")
	for i, text := range awkward(24) {
		verifier, err := pgtext.Verifier(text, []byte("0123456789abcdef"))
		if err != nil {
			t.Fatal(err)
		}
		server.Exec(t, "postgres", "CREATE ROLE "+pgtext.Identifier(text)+" LOGIN PASSWORD "+pgtext.Literal(verifier))
		values := map[string]string{
			"host":   "127.0.0.1",
			"port":   strconv.Itoa(server.Port),
			"dbname": "postgres",
			"user":   text,
		}
		if i%2 == 0 && !strings.ContainsAny(text, "\r\n") {
			write(t, passfile, "*:*:*:"+pgtext.PassfileField(text)+":"+pgtext.PassfileField(text)+"\n")
			values["passfile"] = passfile
		} else {
			values["password"] = text
		}
		out, err := server.Command("psql", "-XAtwc", "SELECT current_user", pgtext.Conninfo(values)).CombinedOutput()
		if err != nil || string(out) != text+"\n" {
			t.Errorf("psql logged in as %q, not %q: %v", out, text, err)
		}
		server.Exec(t, "postgres", "DROP ROLE "+pgtext.Identifier(text))
	}
}

// Every other name gets a rule: those must get in, and the rest must not.
func testHBA(t *testing.T, server *pgtest.Server) {
	names := awkward(120)
	hasExpressions := pgtest.Major(t, server.BinDir) >= 16
	admin := server.Conn(t, "postgres")
	var rules string
	for i, name := range names {
		if _, err := admin.Exec(t.Context(), "CREATE ROLE "+pgtext.Identifier(name)+" LOGIN"); err != nil {
			t.Fatal(err)
		}
		if i < 6 || i%2 == 0 {
			rules += "local all " + pgtext.HBAName(name) + " trust\n"
		}
	}
	admitted := func(name string) bool {
		config, err := pgx.ParseConfig(server.Conninfo("postgres", "postgres"))
		if err != nil {
			t.Fatal(err)
		}
		config.User = name
		conn, err := pgx.ConnectConfig(t.Context(), config)
		if err == nil {
			_ = conn.Close(t.Context())
		}
		return err == nil
	}
	write(t, filepath.Join(server.DataDir, "pg_hba.conf"), rules)
	if _, err := admin.Exec(t.Context(), "SELECT pg_reload_conf()"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if retry.Until(ctx, retry.Every(20*time.Millisecond), func() bool { return !admitted("postgres") }) != nil {
		t.Fatalf("the rules were not loaded, or admit everyone:\n%s", server.Log(t))
	}
	for i, name := range names {
		expressible := hasExpressions || !strings.HasPrefix(name, "/") && !strings.Contains(name, "\n")
		if got, want := admitted(name), (i < 6 || i%2 == 0) && expressible; got != want {
			t.Errorf("%q admitted: %v, want %v", name, got, want)
		}
	}
}

func TestCheckParameter(t *testing.T) {
	for _, c := range []struct{ name, value, complaint string }{
		{"work_mem", "4MB", ""},
		{"pg_stat_statements.max", "100", ""},
		{"hot_standby_feedback", "on", ""},
		{"wal_level", "logical", ""},
		{"WAL_level", "Minimal", "cannot be minimal"},
		{"Port", "1", "managed"},
		{"recovery_target_time", "now", "managed"},
		{"Howdah.term", "1", "managed"},
		{"Include_dir", "/", "directive"},
		{"work_mem\n", "1", "not a parameter name"},
		{"", "1", "not a parameter name"},
		{"work_mem", "1\x00", "NUL"},
	} {
		err := pgtext.CheckParameter(c.name, c.value)
		if (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%q = %q: got %v, want %q", c.name, c.value, err, c.complaint)
		}
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
