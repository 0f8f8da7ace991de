package book

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

func (b *Book) noteOwnStorages(v View) {
	name := v.Cluster.Self.Name
	delete(b.Storages, name)
	if len(v.Storages) == 0 {
		return
	}
	if b.Storages == nil {
		b.Storages = map[string][]string{}
	}
	b.Storages[name] = v.Storages
}

// isEquipped tells the members that have every storage of the viewing one.
func (b *Book) isEquipped(v View) func(report.Peer) bool {
	return func(p report.Peer) bool {
		return p.Name == v.Cluster.Self.Name || b.lackedBy(p.Name, v.Storages) == ""
	}
}

func (b *Book) lackedBy(member string, storages []string) string {
	for _, storage := range storages {
		if !slices.Contains(b.Storages[member], storage) {
			return storage
		}
	}
	return ""
}

// findLacking compares the members that are heard, since one that is not may have gone for good.
func (b *Book) findLacking(v View) string {
	isAway := func(p report.Peer) bool { return !p.Heard || p.Arbiter }
	present := slices.DeleteFunc(slices.Clone(v.Cluster.Members), isAway)
	for _, one := range present {
		for _, other := range present {
			if storage := b.lackedBy(one.Name, b.Storages[other.Name]); storage != "" {
				return lacksStorage(one.Name, storage) + ", which " + other.Name + " has"
			}
		}
	}
	return ""
}
