package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// converge acts on a valid spec.
func (p *pass) converge(ctx context.Context) error {
	if p.Spec.External != nil {
		return errors.Join(p.convergeExternal(ctx), p.holdBackups(ctx, client.ObjectKeyFromObject(p.Postgresql), "an external server cannot be backed up"))
	}
	o, err := p.gather(ctx)
	if err != nil || !p.fitsVolumes(o.record) {
		return err
	}
	p.Platform.PostgresImage = defaultImage(p.Postgresql, p.platform.PostgresImage, o.record.have, o.set.have.(*appsv1.StatefulSet))
	p.findings.origin = inheritOrigin(p.findings.origin, o.record.have)
	state, ok, err := p.prepareState(ctx, o)
	if err != nil || !ok {
		return err
	}
	blocked := slices.DeleteFunc(slices.Clone(o.all), p.writable)
	if len(blocked) > 0 && o.set.standing != ours {
		// The pods' Role would reach into someone else's objects.
		return nil
	}

	p.findings.revision, p.findings.inputs, p.findings.arbiterInputs = state.Revision(), p.Inputs(), p.ArbiterInputs()
	p.findings.origin = advanceOrigin(p.Postgresql, &p.view, p.findings.origin, p.findings.revision)
	p.findings.notices = append(p.findings.notices, noticeOfUnusedSource(p.Postgresql, &p.view, p.findings.origin)...)
	p.findings.requests = takeRequests(p.Postgresql, &p.view)
	p.comeBack(expireForce(p.findings.requests, &p.view, time.Now()))
	if state.Orders, err = p.tendBackups(ctx, time.Now()); err != nil {
		return err
	}
	state.Orders.Restore, state.Orders.Drill = restoreOrder(p.Postgresql), drillOrder(p.Postgresql, p.findings.storages)
	p.findings.restore = takeRestore(p.Postgresql, &p.view, time.Now())
	size := sizeFor(p.Postgresql, &p.view)
	p.findings.step = nextStep(p.Postgresql, &p.view, &p.findings, p.platform.AgentImage, size, time.Now())
	if p.view.oldKubernetes != nil && !p.findings.step.asked {
		p.findings.step = step{}
	}
	whole, err := p.applyAll(ctx, o, blocked, state, size)
	p.noteOldKubelets(time.Now())
	if err != nil {
		return err
	}
	err = errors.Join(p.prune(ctx, o), p.tendClaims(ctx, size.replicas), p.replaceMember(ctx), p.deliver(ctx, o), p.dropSecrets(ctx))
	if err != nil || !whole || len(blocked) > 0 {
		return err
	}
	return errors.Join(p.takeStep(ctx), p.tendDrill(ctx, state.Orders.Drill, time.Now()))
}

// applyAll writes the slots in order, and reports whether the API server took them all.
func (p *pass) applyAll(ctx context.Context, o *objects, blocked []*slot, state desired.State, size size) (whole bool, err error) {
	whole = true
	for _, s := range o.all {
		if o.waits(s, blocked, whole) {
			continue
		}
		if err := p.complete(o, s, state, size); err != nil {
			return false, err
		}
		applied, err := p.apply(ctx, s)
		switch {
		case err != nil:
			return false, err
		case applied:
			p.noteApplied(o, s)
		case o.fallBack(s):
			if state.Users, err = p.declareUsers(o); err != nil {
				return false, err
			}
			p.findings.revision = state.Revision()
		default:
			whole = false
		}
	}
	return whole, nil
}

// waits reports whether a slot is to be passed over, given how the earlier ones fared.
func (o *objects) waits(s *slot, blocked []*slot, whole bool) bool {
	switch kind := kindOf(s.want); {
	case slices.Contains(blocked, s):
		return true
	case s == o.slice || s == o.pointer:
		return slices.Contains(blocked, o.service) || o.service.have.GetUID() == ""
	case s == o.desired || s == o.pooler:
		// They must not have certificates whose keys are not kept.
		return !whole
	case kind == "StatefulSet" || kind == "Deployment":
		// New pods would use objects that are missing, or someone else's.
		return s.standing == absent && (!whole || len(blocked) > 0)
	}
	return false
}

// complete fills in what could not be known when a slot was gathered.
func (p *pass) complete(o *objects, s *slot, state desired.State, size size) error {
	switch s {
	case o.record:
		s.want = p.Record(p.findings.origin.Source)
	case o.slice:
		s.want = p.EndpointSlice(append(o.service.have.(*corev1.Service).Spec.IPFamilies, corev1.IPv4Protocol)[0])
	case o.desired:
		encoded, err := p.steer(state, size, o.record.have).Encode()
		if err != nil {
			return err
		}
		s.want = p.Desired(encoded)
	case o.pooler:
		s.want = p.PoolerSecret(compile.Pooler(p.Postgresql, state, net.JoinHostPort(cmp.Or(p.ReadHost(), p.Host()), strconv.Itoa(layout.PostgresPort))).Encode())
	case o.set:
		s.want = p.StatefulSet(size.replicas)
	}
	// Templates of claims cannot be changed: the claims themselves are grown.
	if set, isSet := s.want.(*appsv1.StatefulSet); isSet && s.standing == ours {
		set.Spec.VolumeClaimTemplates = s.have.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates
	}
	return nil
}

func (p *pass) noteApplied(o *objects, s *slot) {
	switch poolers, isDeployment := s.have.(*appsv1.Deployment); {
	case isDeployment:
		p.notePoolers(poolers)
	case s == o.set:
		p.view.set = s.have.(*appsv1.StatefulSet)
	case s == o.arbiter:
		p.view.arbiterSet = s.have.(*appsv1.StatefulSet)
		fallthrough
	default:
		p.note(s.want, v1.ObjectReady, "")
	}
}

// prepareState fills in the slots of the keys and the users, and gives the desired
// state that goes with them, if there can be one.
func (p *pass) prepareState(ctx context.Context, o *objects) (state desired.State, ok bool, err error) {
	keys, ok, err := p.prepareKeys(ctx, o.keys)
	if !ok {
		return state, false, err
	}
	declared, err := p.prepareUsers(ctx, o, keys, p.Endpoint(keys.Server.Trusted()))
	if err != nil {
		return state, false, err
	}
	state = compile.State(p.Postgresql, keys, declared)
	state.Edition = compile.Edition(p.Postgresql)
	state.Home, state.Origin = keys.Home, originToCheck(p.Postgresql, p.findings.origin)
	if !p.settleRules(&state, o.desired) {
		return state, false, nil
	}
	// The arbiter is added here and in steer, since howdah local runs none.
	if p.Spec.Arbiter != nil {
		state.ArbiterBytes = p.Spec.Arbiter.Storage.Size.Value()
	}
	if state.Backup, state.Source = p.backup(ctx), p.source(ctx); p.Spec.Store.Etcd != nil {
		state.Etcd = p.etcd(ctx)
		return state, state.Etcd != nil, nil
	}
	return state, true, nil
}

// fitsVolumes refuses a resource that was made again with other settings than
// the volumes it finds, which the CRD's own rules cannot see.
func (p *pass) fitsVolumes(record *slot) bool {
	for key, field := range map[string]string{build.VersionAnnotation: "spec.version", build.StoreAnnotation: "spec.store", build.VolumesAnnotation: "spec.storage"} {
		was := record.have.GetAnnotations()[key]
		if was != "" && was != record.want.GetAnnotations()[key] && slices.ContainsFunc(p.view.members[:], func(m member) bool { return len(m.claims) > 0 }) {
			p.obstruct(health.ReasonInvalidSpec, "%s: the volumes that were kept are for %s; go back to that, or delete them and ConfigMap %s", field, was, record.want.GetName())
			return false
		}
	}
	return true
}
