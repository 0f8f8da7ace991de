package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// zoneMemory is how long a node's zone is taken to stay the same. No watch tells of a change.
const zoneMemory = time.Minute

// nodeReader asks about single nodes, since a watch on thousands would be most of the operator's work.
// An operator that is confined to some namespaces may not read nodes, and goes without.
type nodeReader struct {
	live  client.Reader
	zones *cache.LRUExpireCache
}

func newNodeReader(live client.Reader) *nodeReader {
	return &nodeReader{live: live, zones: cache.NewLRUExpireCache(lruSize)}
}

// zoneOf is empty if the node has none, has gone, or may not be read.
func (n *nodeReader) zoneOf(ctx context.Context, name string) (string, error) {
	if zone, known := n.zones.Get(name); known {
		return zone.(string), nil
	}
	node := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
	err := n.live.Get(ctx, client.ObjectKey{Name: name}, node)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("read node %s: %w", name, err)
	}
	zone := node.Labels[corev1.LabelTopologyZone]
	n.zones.Add(name, zone, zoneMemory)
	return zone, nil
}

// single is false if that is not known.
func (n *nodeReader) single(ctx context.Context) (bool, error) {
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	err := n.live.List(ctx, nodes, client.Limit(2))
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("count the nodes: %w", err)
	}
	return len(nodes.Items) == 1, nil
}

// describeNodes tells the members what they cannot see of their nodes.
func (p *pass) describeNodes(ctx context.Context, state *desired.State) error {
	state.Zones = map[string]string{}
	used := map[string]bool{}
	var seats []seat
	for _, m := range p.view.all() {
		if m.pod == nil || m.pod.Spec.NodeName == "" {
			continue
		}
		node := m.pod.Spec.NodeName
		used[node] = true
		zone, err := p.nodes.zoneOf(ctx, node)
		if err != nil {
			return err
		}
		// A recent Kubernetes copies the label to the pod.
		zone = cmp.Or(zone, m.pod.Labels[corev1.LabelTopologyZone])
		if zone != "" {
			state.Zones[node] = zone
		}
		seats = append(seats, seat{member: m.name, node: node, zone: zone})
	}
	p.comeBackIn(time.Hour)
	if p.Spec.Pod.Spread == v1.SpreadZones {
		p.comeBackIn(zoneMemory)
		if notice, found := zonesNotice(seats); found {
			p.findings.notices = append(p.findings.notices, notice)
		}
	}
	if len(used) != 1 || len(p.view.wanted(p.Postgresql)) == 1 {
		return nil
	}
	// No watch tells of a second node.
	p.comeBackIn(time.Minute)
	single, err := p.nodes.single(ctx)
	state.SingleNode = single
	return err
}
