package compile

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
)

func drain(pooler *v1.Pooler, keys Keys) desired.Drain {
	if pooler == nil {
		return desired.Drain{}
	}
	token := sha256.Sum256([]byte("poolers\x00" + keys.Salt))
	return desired.Drain{Token: fmt.Sprintf("%x", token), Timeout: pooler.DrainTimeoutOrDefault()}
}

// Pooler gives the poolers' part of a desired state. The standbys are at replicas, a host:port.
func Pooler(p *v1.Postgresql, state desired.State, replicas string) desired.Pooler {
	pooler := desired.Pooler{
		Home:      state.Home,
		Primary:   pool(p.Spec.Pooler.Pool, ""),
		Verifiers: map[string]string{},
		Server:    state.Server,
		Plain:     p.Spec.Unsafe.PlainConnections,
		Drain:     state.Drain,
		Etcd:      state.Etcd,
	}
	if spec := p.Spec.Pooler.Replicas; spec != nil {
		pooler.Replicas = pool(*spec, replicas)
	}
	for _, role := range state.Users.Roles {
		if role.Verifier != "" {
			pooler.Verifiers[role.Name] = role.Verifier
		}
		if role.TwinVerifier != "" {
			pooler.Verifiers[users.Twin(role.Name)] = role.TwinVerifier
		}
	}
	return pooler
}

func pool(spec v1.Pool, address string) desired.Pool {
	return desired.Pool{
		Session:    spec.Mode == v1.PoolSession,
		Parameters: poolSettings(spec.Parameters),
		Address:    address,
	}
}

// poolSettings spells booleans as PgBouncer does. Validation admits them for no number.
func poolSettings(parameters v1.Parameters) map[string]string {
	settings := map[string]string{}
	for name, value := range parameters {
		settings[name] = cmp.Or(map[v1.ParameterValue]string{"on": "1", "off": "0"}[value], string(value))
	}
	return settings
}
