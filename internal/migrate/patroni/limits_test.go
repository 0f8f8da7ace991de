package patroni

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestEverySourceOfAConfigurationHasLimits(t *testing.T) {
	repeated := "[&a " + strings.Repeat("x", 100_000) + strings.Repeat(",*a", 5000) + "]"
	many := t.TempDir()
	for i := range 3 {
		write(t, many, fmt.Sprint(i, ".yml"), fmt.Sprintf("k%d: [%s]", i, strings.Repeat("1,", 40_000)))
	}
	for want, source := range map[string]Source{
		"member.yml: line 1: the input expands":            {Path: write(t, t.TempDir(), "member.yml", "tags: "+repeated)},
		"2.yml: line 1: the input holds more than":         {Path: many},
		"PATRONI_CONFIGURATION: line 1: the input expands": {"", map[string]string{"PATRONI_CONFIGURATION": "a: " + repeated}},
		"PATRONI_ETCD3_HOSTS: line 2: the input expands":   {"", map[string]string{"PATRONI_ETCD3_HOSTS": repeated}},
		"the name is longer than":                          {"", map[string]string{"PATRONI_LOG_" + strings.Repeat("A", 2000): "1"}},
	} {
		if _, _, err := source.Load(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestManyFaultsMakeAShortError(t *testing.T) {
	_, err := read(t, example(t)+"  pg_ident: ["+strings.Repeat("a,", 90_000)+"]\n")
	if said := fmt.Sprint(err); !strings.HasSuffix(said, "and 89900 more") {
		t.Errorf("got %.200s", said)
	}
}

func TestEveryBodyHasLimits(t *testing.T) {
	api := API{Host: &settingsHost{access: Access{Login: admin}}}
	routes := "PATCH /config,PUT /config,POST /switchover,POST /failover,POST /restart,POST /reinitialize"
	for want, body := range map[string]string{
		"400 the input nests more than 32 deep": strings.Repeat(`{"a":`, 33) + "1" + strings.Repeat("}", 33),
		"400 a key is longer than":              `{"` + strings.Repeat("k", 2000) + `": 1}`,
		"400 the body must be a JSON object":    `{"pause": true} {}`,
		"413 the body must be at most 1 MiB":    strings.Repeat(" ", SizeLimit+1),
	} {
		for route := range strings.SplitSeq(routes, ",") {
			code, answer := caller{login: admin}.ask(api, route, body)
			if got := fmt.Sprint(code, " ", answer); !strings.HasPrefix(got, want) {
				t.Errorf("%s: got %.200s, want %s", route, got, want)
			}
		}
	}
	if code, answer := (caller{login: admin}).ask(api, "PATCH /config", "\ufeff{\"pause\": true}\r\n"); code != http.StatusOK {
		t.Errorf("a body as Windows saves it gives %d %s", code, answer)
	}
}
