package external

import (
	"context"
	"net"
	"strings"
	"testing"
)

// zone maps full names to their canonical ones, and searches as a pod does.
type zone map[string]string

func (z zone) LookupCNAME(_ context.Context, host string) (string, error) {
	for _, domain := range []string{".svc.cluster.test.", ".cluster.test.", "."} {
		if canonical, ok := z[host+domain]; ok {
			return canonical, nil
		}
	}
	return "", &net.DNSError{IsNotFound: true}
}

func (z zone) LookupHost(_ context.Context, host string) ([]string, error) {
	if strings.HasPrefix(host, "silent") {
		return nil, &net.DNSError{IsTimeout: true}
	}
	if _, ok := z[host]; !ok {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return []string{"192.0.2.1"}, nil
}

func TestAShortNameIsCompletedAndAProvidersAliasIsKept(t *testing.T) {
	dns := zone{
		"db.prod.svc.cluster.test.":    "db.prod.svc.cluster.test.",
		"alias.prod.svc.cluster.test.": "db.example.com.",
		"db.example.com.":              "node7.example.com.",
		"silent.example.com.":          "node7.example.com.",
	}
	for host, want := range map[string]string{
		"DB.prod":                  "db.prod.svc.cluster.test",
		"db.prod.svc":              "db.prod.svc.cluster.test",
		"db.prod.svc.cluster.test": "db.prod.svc.cluster.test",
		"alias.prod.svc":           "db.example.com",
		"db.example.com":           "db.example.com",
		"192.0.2.1":                "192.0.2.1",
	} {
		if got, err := fullName(t.Context(), dns, host); got != want || err != nil {
			t.Errorf("%s gives %q and %v, want %s", host, got, err, want)
		}
	}
	for _, host := range []string{"silent.example.com", "absent.example.com"} {
		if got, err := fullName(t.Context(), dns, host); err == nil {
			t.Errorf("%s gives %s", host, got)
		}
	}
}
