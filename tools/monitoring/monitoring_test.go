package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/promtest"
)

const dir = "../../manifests/monitoring/"

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func allMetrics(t *testing.T) (all []metric) {
	t.Helper()
	for _, s := range sections {
		metrics, err := describe(s.collectors)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, metrics...)
	}
	return all
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	promtest.Tool(t, "", "check", "rules", dir+"alerts.yaml")
	promtest.Tool(t, "", "test", "rules", dir+"alerts_test.yaml")
}

func TestEachAlertHasATestAndARunbookEntry(t *testing.T) {
	rules := read(t, dir+"alerts.yaml")
	tests := read(t, dir+"alerts_test.yaml")
	runbook := read(t, "../../docs/runbook.md")
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	if entries := strings.Count(runbook, "\n### Howdah"); entries != len(alerts) || entries == 0 {
		t.Errorf("there are %d alerts and %d entries", len(alerts), entries)
	}
	for _, alert := range alerts {
		name := alert[1]
		if !strings.Contains(tests, "alertname: "+name+"\n        exp_alerts:") {
			t.Errorf("no test fires %s", name)
		}
		hasEntry := strings.Contains(runbook, "\n### "+name+"\n")
		linksToIt := strings.Contains(rules, "runbook.md#"+strings.ToLower(name)+"\n")
		if !hasEntry || !linksToIt {
			t.Errorf("%s leads to no entry", name)
		}
	}
}

func TestRulesAndPanelsNameMetricsThatExist(t *testing.T) {
	metrics := allMetrics(t)
	queries := read(t, dir+"alerts.yaml") + read(t, dir+"dashboard.json")
	for _, name := range regexp.MustCompile(`\bhowdah_\w+`).FindAllString(queries, -1) {
		if !slices.ContainsFunc(metrics, func(m metric) bool { return m.name == strings.TrimSuffix(name, "_sum") }) {
			t.Errorf("nothing exports %s", name)
		}
	}
}

func TestEachPanelShowsOneClusterOfOneNamespace(t *testing.T) {
	for _, query := range promtest.Queries(t, dir+"dashboard.json") {
		if strings.Count(query, "howdah_") != strings.Count(query, `namespace="$namespace", postgresql="$postgresql"`) {
			t.Errorf("%s may mix clusters", query)
		}
	}
}

// Prometheus would rename such a label to exported_NAME.
func TestNoLabelIsOneThatDiscoveryAdds(t *testing.T) {
	added := []string{
		"job", "instance", "namespace", "pod", "container", "endpoint", "service",
		"node", "cluster", "prometheus", "app", "version",
	}
	for _, m := range allMetrics(t) {
		for _, label := range m.labels {
			if slices.Contains(added, label) {
				t.Errorf("%s has the label %s", m.name, label)
			}
		}
	}
}
