package standalone

import (
	"fmt"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func opens[T any](t *testing.T, document shared[T]) {
	t.Helper()
	sample.Whole(t, string(document.key)+".json", func(data []byte) (envelope[T], error) {
		value, err := document.decode(data)
		return envelope[T]{1, value}, err
	})
	_, err := document.decode([]byte(`{"format": 2, "value": []}`))
	if !strings.Contains(fmt.Sprint(err), "has format 2") {
		t.Errorf("a later %s gives %v", document.key, err)
	}
}

func TestStoredFormatsOpen(t *testing.T) {
	m := newMember(patroni.File{}, agent.Config{Store: &etcdstore.Store{}})
	opens(t, m.settings)
	opens(t, m.authority)
	opens(t, m.apiState)
	opens(t, m.adoption)
	opens(t, m.followed)
	opens(t, newKeeper(t.Context(), agent.Config{Store: &etcdstore.Store{}}, desired.State{}, nil).shared)
	sample.Whole(t, "notes-accepted.json", sample.JSON[envelope[apiState]])
}
