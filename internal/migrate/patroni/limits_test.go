package patroni

import (
	"fmt"
	"strings"
	"testing"
)

func TestEverySourceOfAConfigurationHasLimits(t *testing.T) {
	repeated := "[&a " + strings.Repeat("x", 100_000) + strings.Repeat(",*a", 5000) + "]"
	many := t.TempDir()
	for i := range 3 {
		write(t, many, fmt.Sprint(i, ".yml"), fmt.Sprintf("k%d: [%s]", i, strings.Repeat("1,", 40_000)))
	}
	expanding := write(t, t.TempDir(), "member.yml", "tags: "+repeated)
	variable := func(name, value string) Source { return Source{"", map[string]string{name: value}} }
	for want, source := range map[string]Source{
		"member.yml: line 1: the input expands":            {Path: expanding},
		"2.yml: line 1: the input holds more than":         {Path: many},
		"PATRONI_CONFIGURATION: line 1: the input expands": variable("PATRONI_CONFIGURATION", "a: "+repeated),
		"PATRONI_ETCD3_HOSTS: line 2: the input expands":   variable("PATRONI_ETCD3_HOSTS", repeated),
		"the name is longer than":                          variable("PATRONI_LOG_"+strings.Repeat("A", 2000), "1"),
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
