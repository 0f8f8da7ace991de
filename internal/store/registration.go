package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// registrationFormat is the version of a Registration.
const registrationFormat = 1

// Address says where a registered member listens, each as host:port.
type Address struct {
	API      string `json:"api"`
	Postgres string `json:"postgres"`
}

// Registration is a member's entry in the store.
type Registration struct {
	Format int `json:"format"`
	Address
	// Home is where the entry was written. In a copy of the store it is the original's.
	Home desired.Home `json:"home,omitempty"`
	// HasData keeps initdb from running if the record alone is lost.
	HasData bool `json:"hasData,omitempty"`
}

// Encode gives the bytes to store, in the present format.
func (r Registration) Encode() ([]byte, error) {
	r.Format = registrationFormat
	return json.Marshal(r)
}

// DecodeRegistration reads a member's entry. One that it cannot read comes back with an
// error, and with HasData set, since that member may well hold data.
func DecodeRegistration(value []byte) (Registration, error) {
	var entry Registration
	err := json.Unmarshal(value, &entry)
	if entry.Format > registrationFormat {
		err = fmt.Errorf("a registration has format %d, and this agent reads %d", entry.Format, registrationFormat)
	}
	if err != nil {
		entry.HasData = true
	}
	return entry, err
}

// DecodeAddress reads a member's address from its entry, unless that was copied from another home.
func DecodeAddress(value []byte, home desired.Home) (Address, error) {
	entry, err := DecodeRegistration(value)
	if home.Differs(entry.Home) {
		return Address{}, errors.New("the registration was copied from another cluster")
	}
	return entry.Address, err
}
