package compile

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "keys.json", ReadKeys)
	sample.Whole(t, "rotation.json", func(data []byte) (Rotation, error) {
		c, err := ReadCredentials(map[string][]byte{otherKey: []byte("next")}, string(data))
		return c.Rotation, err
	})
}

func TestANewerFormatIsRefusedWhateverItsShape(t *testing.T) {
	const newer = `{"format": 2, "salt": [], "twin": "second"}`
	if _, err := ReadKeys([]byte(newer)); err == nil {
		t.Error("the keys would be replaced")
	}
	if _, err := ReadCredentials(nil, newer); err == nil {
		t.Error("the rotation would be written over")
	}
}
