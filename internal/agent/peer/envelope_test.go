package peer

import (
	"reflect"
	"strings"
	"testing"
)

// Of two fields with one name in JSON, the inner one would be dropped in silence.
func TestNoFieldOfAnEnvelopeHidesAnother(t *testing.T) {
	taken := map[string]bool{}
	var visit func(reflect.Type)
	visit = func(kind reflect.Type) {
		for field := range kind.Fields() {
			if field.Anonymous {
				visit(field.Type)
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if taken[name] {
				t.Errorf("%s.%s has the name %q, which is taken", kind.Name(), field.Name, name)
			}
			taken[name] = true
		}
	}
	visit(reflect.TypeFor[Envelope]())
}
