package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	pastFormat = 1
	// pastLimit is how many requests of one kind are remembered beside those that stand.
	// One that Git keeps putting back is always among the latest.
	pastLimit = 1000
	// backupRequests is the kind of a PostgresqlBackup. The other kinds are annotations.
	backupRequests = "PostgresqlBackup"
)

// past remembers the requests that have been taken up, so that none runs again when Git or a
// restore brings it back. It is kept with the keys, which outlive the resource and its status.
//
// A request enters it only from a status that has been stored, and the keys are written
// before anything is done, so a crash can neither lose a request nor repeat it.
type past struct {
	Format int `json:"format"`
	// Requests holds digests by kind. Those that were last seen come last.
	Requests map[string][]string `json:"requests"`
}

func readPast(encoded []byte) (past, error) {
	read := past{Format: pastFormat, Requests: map[string][]string{}}
	if len(encoded) == 0 {
		return read, nil
	}
	if err := json.Unmarshal(encoded, &read); err != nil {
		return past{}, fmt.Errorf("read the past requests: %w", err)
	}
	if read.Format != pastFormat {
		return past{}, fmt.Errorf("the past requests have format %d, and this program reads %d", read.Format, pastFormat)
	}
	return read, nil
}

func (p past) encode() []byte {
	data, _ := json.Marshal(p) // no field can fail
	return data
}

func digestOf(request string) string {
	sum := sha256.Sum256([]byte(request))
	return hex.EncodeToString(sum[:8])
}

func (p past) has(kind, request string) bool {
	return slices.Contains(p.Requests[kind], digestOf(request))
}

// remember adds the requests that stand, and forgets the earliest others beyond the limit.
func (p past) remember(kind string, standing ...string) {
	if len(standing) == 0 {
		return
	}
	digests := make([]string, len(standing))
	for i, request := range standing {
		digests[i] = digestOf(request)
	}
	slices.Sort(digests)
	earlier := slices.DeleteFunc(p.Requests[kind], func(digest string) bool {
		_, stands := slices.BinarySearch(digests, digest)
		return stands
	})
	forgotten := max(0, len(earlier)-pastLimit)
	p.Requests[kind] = append(earlier[forgotten:], digests...)
}

// updatePast adds what status shows to have been taken up.
func (p *pass) updatePast(ctx context.Context) error {
	for _, request := range p.Status.Requests {
		p.view.past.remember(request.Annotation, request.Value)
	}
	backups, err := p.listBackups(ctx, client.ObjectKeyFromObject(p.Postgresql))
	if err != nil {
		return err
	}
	var ended []string
	for i := range backups {
		if backup := &backups[i]; !unfinished(backup.Status) && !madeByOperator(backup) {
			ended = append(ended, backup.Name)
		}
	}
	p.view.past.remember(backupRequests, ended...)
	return nil
}

func madeByOperator(backup *v1.PostgresqlBackup) bool {
	return backup.Labels[v1.LabelManagedBy] == v1.ManagedBy
}
