package v1

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/json"
)

// Default fills in what the API server would, for a resource built in Go.
func (p *Postgresql) Default() {
	s := &p.Spec
	s.Version = cmp.Or(s.Version, 18)
	s.Instances = cmp.Or(s.Instances, 3)
	s.Durability.Mode = cmp.Or(s.Durability.Mode, DurabilityQuorum)
	s.Durability.Acks = cmp.Or(s.Durability.Acks, 1)
	s.Failover.FailureTimeout.Duration = cmp.Or(s.Failover.FailureTimeout.Duration, 2*time.Second)
	s.Failover.LeaseDuration.Duration = cmp.Or(s.Failover.LeaseDuration.Duration, 10*time.Second)
	s.DeletionPolicy = cmp.Or(s.DeletionPolicy, DeletionRetain)
	s.Storage.setDefaults()
	s.defaultOptionalVolumes()
}

func (s *PostgresqlSpec) defaultOptionalVolumes() {
	s.Storage.WAL.setDefaults()
	if s.Arbiter != nil {
		s.Arbiter.Storage.setDefaults()
	}
}

func (v *Volume) setDefaults() {
	if v != nil && v.Size.Format == "" {
		v.Size = resource.MustParse("10Gi")
	}
}

// Decode reads a resource from JSON as the API server would: it refuses unknown
// and repeated fields, and gives defaults only to what is absent, so that
// Validate still sees an explicit zero.
func Decode(data []byte) (*Postgresql, error) {
	p := &Postgresql{}
	p.Default()
	strict, err := json.UnmarshalStrict(data, p)
	if err := errors.Join(append(strict, err)...); err != nil {
		return nil, err
	}
	p.Spec.defaultOptionalVolumes()
	return p, nil
}
