package redact

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestALogKeepsTheServersWordsAndNoClients(t *testing.T) {
	var r Redactor
	r.Hide(`known"<PLANTED>`)
	got := r.Text(string(Log([]byte(`{"level":"info","msg":"Won the election"}
{"source":"postgres","pid":1,"severity":"LOG","msg":"redo starts",` +
		`"detail":"Failed process was running: SELECT 'PLANTED'"}
{"source":"postgres","pid":2,"severity":"ERROR","sqlstate":"22P02","user":"app",` +
		`"msg":"invalid input: PLANTED","statement":"PLANTED","context":"PLANTED"}
{"source":"postgres","pid":2,"severity":"LOG","user":"app","msg":"statement: SELECT 'PLANTED'"}
{"source":"postgres","pid":4,"severity":"WARNING","sqlstate":"01000","msg":"row PLANTED"}
{"source":"postgres","pid":4,"severity":"NOTICE","msg":"row PLANTED"}
{"source":"postgres","pid":4,"severity":"INFO","msg":"row PLANTED"}
{"source":"postgres","pid":4,"severity":"LOG","msg":"row PLANTED","context":"PL/pgSQL function f() line 1 at RAISE"}
{"source":"postgres","pid":4,"severity":"LOG","msg":"row PLANTED","statement":"SELECT f()"}
{"source":"postgres","pid":4,"severity":"LOG","msg":"row PLANTED","query":"SELECT f()"}
{"source":"postgres","prefix":"own","severity":"LOG","msg":"statement: SELECT 'PLANTED'"}
{"source":"postgres","pid":3,"severity":"FATAL","sqlstate":"53300","user":"app","msg":"too many clients"}
{"source":"postgres","pid":1,"severity":"LOG","msg":"parameter \"app.key\" changed to \"PLANTED\""}
{"msg":"failed","error":"known\"<PLANTED> at postgres://u:PLANTED@h/d"}
{"msg":"failed","error":"host=h password='PLANTED PLANTED'"}
{"msg":"SCRAM-SHA-256$4096:PLANTED==$a:b and AGE-SECRET-KEY-1PLANTED"}
{"report":"{\"rejected\":\"known\\\"\\u003cPLANTED\\u003e\"}"}
STATEMENT:  PLANTED
panic: boom
main.go:7
`))))
	if strings.Contains(got, "PLANTED") {
		t.Error("a secret is left in", got)
	}
	for _, kept := range []string{
		"Won the election", "redo starts", "22P02", "too many clients", "@h/d", "panic: boom\nmain.go:7",
	} {
		if !strings.Contains(got, kept) {
			t.Errorf("%q is missing from %s", kept, got)
		}
	}
	for line := range strings.Lines(got) {
		if line[0] == '{' && !json.Valid([]byte(line)) {
			t.Error("no longer JSON:", line)
		}
	}
}
