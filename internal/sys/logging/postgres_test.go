package logging

import (
	"encoding/json"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
)

func relayed(t *testing.T, output io.Reader) (entries []string) {
	logger, hook := test.NewNullLogger()
	Relay(output, logrus.NewEntry(logger), t.TempDir())
	for _, entry := range hook.AllEntries() {
		fields := maps.Clone(entry.Data)
		delete(fields, "source")
		data, _ := json.Marshal(fields)
		entries = append(entries, entry.Level.String()+" "+entry.Message+" "+string(data))
	}
	return entries
}

func TestEachMessageBecomesOneEntry(t *testing.T) {
	const server = "2026-01-02 03:04:05.678 UTC [7] 00000 "
	const session = "2026-01-02 03:04:05.678 +03 [9] 23505 a@b.c@shop "
	got := relayed(t, strings.NewReader(server+"LOG:  ready:  yes\n"+
		session+"ERROR:  duplicate\n"+
		session+"DETAIL:  Key exists.\n"+
		session+"STATEMENT:  INSERT\n\tINTO t\n\t\n\t"+server+"PANIC:  forged\n"+
		"cp: cannot stat 'x':  gone\n\n"+
		"<own> WARNING:  careful\n"+"<other> HINT:  stray\n"+"PANIC:  no newline"))
	want := []string{
		`info ready:  yes {"pid":7,"severity":"LOG"}`,
		`error duplicate {"database":"shop","detail":"Key exists.","pid":9,"severity":"ERROR","sqlstate":"23505",` +
			`"statement":"INSERT\nINTO t\n\n` + server + `PANIC:  forged","user":"a@b.c"}`,
		`info cp: cannot stat 'x':  gone {}`,
		`warning careful {"prefix":"\u003cown\u003e","severity":"WARNING"}`,
		`info stray {"prefix":"\u003cother\u003e","severity":"HINT"}`,
		`fatal no newline {"severity":"PANIC"}`,
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestALongMessageIsCut(t *testing.T) {
	longLine := "LOG:  " + strings.Repeat("x", 1<<20) + "\n"
	manyLines := "LOG:  y" + strings.Repeat("\n\tyyy", 1<<18) + "\n"
	got := relayed(t, strings.NewReader(longLine+manyLines+"LOG:  next\n"))
	if len(got) != 3 {
		t.Fatalf("got %d entries: %.50q", len(got), got)
	}
	bothCut := strings.Contains(got[0], "[cut]") && strings.Contains(got[1], "[cut]")
	if !bothCut || len(got[0])+len(got[1]) > 2*fieldLimit+100 || !strings.HasPrefix(got[2], "info next") {
		t.Errorf("got %d entries: %.50q", len(got), got)
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	for text, want := range map[string]string{
		"ALTER ROLE a PASSWORD 'it''s' LOGIN": "ALTER ROLE a PASSWORD [redacted]",
		"create user a password\n E'x\\'y'":   "create user a password [redacted]",
		"ALTER ROLE a PASSWORD $q$x$q$":       "ALTER ROLE a PASSWORD [redacted]",
		`ALTER ROLE a PASSWORD "x"`:           "ALTER ROLE a PASSWORD [redacted]",
		"CONNECTION 'host=h password = x'":    "CONNECTION 'host=h password [redacted]",
		`line 9: "host all all all ldap ldapbindpasswd=x"`: "line 9: " +
			`"host all all all ldap ldapbindpasswd [redacted]`,
		"dblink('postgres://u:x@h/d')":                        "dblink('postgres://u: [redacted]",
		"SET rolpassword TO SCRAM-SHA-256$4096:c2FsdA==$a:b":  "SET rolpassword TO [redacted]",
		"(md5" + strings.Repeat("0a", 16) + ")":               "( [redacted]",
		`password authentication failed for user "a"`:         "",
		`column "password" does not exist`:                    "",
		"SELECT md5(a) FROM t WHERE password = $1 AND b = $2": "",
		"https://example.com:8443/a@b":                        "",
	} {
		if want == "" {
			want = text
		}
		if got := redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
