package store

import (
	"encoding/json"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// RecordValue is what is stored under Record: the protocol's record, and the home at
// which it was written.
type RecordValue struct {
	ha.Record
	Home desired.Home `json:"home,omitempty"`
}

// Encode gives the bytes to store.
func (r RecordValue) Encode() ([]byte, error) {
	return json.Marshal(r)
}

// DecodeRecord reads a stored record. An absent one gives the zero record.
func DecodeRecord(value []byte) (*RecordValue, error) {
	record := &RecordValue{}
	if len(value) == 0 {
		return record, nil
	}
	err := json.Unmarshal(value, record)
	// A later format may have fields of another shape, and still gives its number.
	later := record.Format > ha.RecordFormat
	if err != nil && !later {
		return nil, fmt.Errorf("the record is damaged; delete it to have it rebuilt: %w", err)
	}
	if record.Format != ha.RecordFormat {
		return nil, fmt.Errorf("the record has format %d, and this agent reads %d", record.Format, ha.RecordFormat)
	}
	return record, nil
}
