package main

import (
	"strings"
	"testing"
)

func TestImportZalandoKeepsResourcesAndNotesApart(t *testing.T) {
	const manifest = `{apiVersion: acid.zalan.do/v1, kind: postgresql, metadata: {name: shop}, ` +
		`spec: {numberOfInstances: 1, volume: {size: 1Gi}, postgresql: {version: 14}}}`
	const version = "line 1: shop: spec.postgresql.version: PostgreSQL 14"
	for _, c := range []struct{ args, printed, said, failure string }{
		{args: "-", said: "error: " + version + " is not supported", failure: "nothing was converted"},
		{args: "--version 17 --dump -", printed: "name: shop-howdah", said: "note: " + version + " becomes 17"},
		{args: "--version 0 -", failure: "--version: PostgreSQL 0 is not supported"},
		{args: "--follow --dump -", failure: "were all set"},
		{args: "missing.yaml", failure: "no such file"},
	} {
		var out, remarks strings.Builder
		command := importZalando()
		command.SilenceUsage, command.SilenceErrors = true, true
		command.SetArgs(strings.Fields(c.args))
		command.SetIn(strings.NewReader(manifest))
		command.SetOut(&out)
		command.SetErr(&remarks)
		err := command.Execute()
		endsAsWanted := err == nil && c.failure == ""
		if err != nil && c.failure != "" {
			endsAsWanted = out.Len() == 0 && strings.Contains(err.Error(), c.failure)
		}
		if !endsAsWanted || !strings.Contains(out.String(), c.printed) || !strings.Contains(remarks.String(), c.said) {
			t.Errorf("%s gives %v, with\n%s\n%s", c.args, err, &out, &remarks)
		}
	}
}
