package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ledgerKey holds an external server's ledger, in the Secret with the resource's keys.
// Such a resource has no store, and that Secret is kept when the resource is deleted.
const ledgerKey = "users"

// secretMemory is a users.Memory in a Secret that exists.
type secretMemory struct {
	live   client.Reader
	writer client.Writer
	name   client.ObjectKey
	loaded *corev1.Secret
}

// Load implements users.Memory.
func (m *secretMemory) Load(ctx context.Context) ([]byte, error) {
	m.loaded = &corev1.Secret{}
	if err := m.live.Get(ctx, m.name, m.loaded); err != nil {
		return nil, err
	}
	return m.loaded.Data[ledgerKey], nil
}

// Save implements users.Memory.
func (m *secretMemory) Save(ctx context.Context, ledger []byte) error {
	changed := m.loaded.DeepCopy()
	if changed.Data == nil {
		changed.Data = map[string][]byte{}
	}
	changed.Data[ledgerKey] = ledger
	return m.writer.Patch(ctx, changed, client.MergeFromWithOptions(m.loaded, client.MergeFromWithOptimisticLock{}))
}
