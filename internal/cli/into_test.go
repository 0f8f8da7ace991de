package cli

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestASuccessorTakesNothingFromTheOldCluster(t *testing.T) {
	var old v1.Postgresql
	err := yaml.UnmarshalStrict([]byte(`
metadata: {name: shop, namespace: prod, annotations: {howdah.dev/switchover: claimed}}
spec:
  version: 18
  image: claimed
  hibernate: true
  restore: {sequence: 3, storage: claimed}
  users: [{name: app, secretNamespaces: [claimed]}]
  services: {primary: {type: LoadBalancer, annotations: {dns: claimed}}}
  pooler: {service: {annotations: {dns: claimed}}}
  tls: {extraNames: [claimed], serverSecret: claimed}
  store: {etcd: {endpoints: ["http://etcd:2379"], prefix: claimed}}
  backup: {storages: [{name: a, volume: {claimName: one}}, {name: b, volume: {claimName: two}}]}
`), &old)
	if err != nil {
		t.Fatal(err)
	}
	backup := report.Backup{Version: 15, Archive: "x-1"}
	p, dropped := successor(&old, "copy", 1, v1.Target{LSN: "0/1"}, backup)
	manifest, _ := yaml.Marshal(p)
	if strings.Contains(string(manifest), "claimed") || p.Spec.Hibernate || p.Spec.Version != 15 {
		t.Errorf("got %s", manifest)
	}
	source := p.Spec.Source.Backup
	want := v1.Target{LSN: "0/1", Archive: "x-1"}
	if source.Volume.ClaimName != "two" || source.Cluster != "shop" || source.Target != want {
		t.Errorf("got %+v", source)
	}
	if len(dropped) != 7 || old.Spec.Users[0].SecretNamespaces == nil {
		t.Errorf("got %q, and the old one is %+v", dropped, old.Spec)
	}
	// One that replaces a lost cluster is to have its clients.
	if _, dropped := successor(&old, "shop", 0, v1.Target{}, backup); !slices.Equal(dropped, []string{"image"}) {
		t.Errorf("got %q", dropped)
	}
}

func TestABadLocationIsRefused(t *testing.T) {
	for want, at := range map[string]Location{
		"is none of":       {URL: "ftp://host/path"},
		"CONTAINER":        {URL: "azure://account"},
		"take no login":    {URL: "s3://key:secret@bucket"},
		"--endpoint: ":     {URL: "s3://bucket", Endpoint: "localhost:9000"},
		"that is a URL":    {URL: "/backups", Endpoint: "http://localhost"},
		"--key-file: open": {URL: "/backups", KeyFile: "/no/such/file"},
	} {
		_, err := ShelfAt(t.Context(), at, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret@") {
			t.Errorf("%+v: got %v, want %q", at, err, want)
		}
	}
}
