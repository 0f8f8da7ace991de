package layers

import (
	"reflect"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/store"
)

// storedFormats are the types of what users have stored with a release.
var storedFormats = []reflect.Type{
	reflect.TypeFor[store.RecordValue](),
	reflect.TypeFor[store.Registration](),
	reflect.TypeFor[store.Election](),
	reflect.TypeFor[volume.State](),
	reflect.TypeFor[archive.Backup](),
	reflect.TypeFor[archive.Mark](),
	reflect.TypeFor[operation.Ledger](),
}

// statusPackages have the types that describe a cluster to people, and that grow with every feature.
var statusPackages = []string{"internal/contract/report", "internal/contract/health", "pkg/apis"}

// addParts adds a type to a set, with all the types that it is made of.
func addParts(whole reflect.Type, parts map[reflect.Type]bool) {
	if parts[whole] {
		return
	}
	parts[whole] = true
	switch whole.Kind() {
	case reflect.Struct:
		for field := range whole.Fields() {
			addParts(field.Type, parts)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		addParts(whole.Elem(), parts)
	}
}

// If a stored format held a status type, a change to the status would change what is stored.
func TestAStoredFormatHasAVersionAndNoStatusType(t *testing.T) {
	for _, format := range storedFormats {
		if _, versioned := format.FieldByName("Format"); !versioned {
			t.Errorf("%s has no version", format)
		}
		parts := map[reflect.Type]bool{}
		addParts(format, parts)
		for part := range parts {
			for _, status := range statusPackages {
				if strings.HasPrefix(part.PkgPath(), module+status) {
					t.Errorf("%s holds %s", format, part)
				}
			}
		}
	}
}
