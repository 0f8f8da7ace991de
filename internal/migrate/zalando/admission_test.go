package zalando

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestTheManifestsUsersKeepTheirWayIntoNewDatabases(t *testing.T) {
	const more = "  users: {boss: [superuser], app: [], report: [], team: [nologin]}\n  databases: {shop: app}\n"
	result := mustImport(t, small+more, Options{})
	data, _ := yaml.YAMLToJSON(result.Resources)
	if !strings.Contains(string(data), `{"name":"shop","owner":"app","users":["report"]}`) {
		t.Errorf("the resource is %s", data)
	}
	if notes := lines(result.Notes); !strings.Contains(notes, "now admits only") {
		t.Errorf("the notes are\n%s", notes)
	}
}
