package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// plan is what a pass has decided for a cluster that the operator runs.
type plan struct {
	*objects
	// state is the desired state, less what steer adds when its Secret is written.
	state desired.State
	size  size
}

// converge acts on a valid spec: it gathers the objects, decides what they should be, and writes them.
func (p *pass) converge(ctx context.Context) error {
	if p.Spec.External != nil {
		serverErr := p.convergeExternal(ctx)
		backupsErr := p.holdBackups(ctx, p.key(), "an external server cannot be backed up")
		return errors.Join(serverErr, backupsErr)
	}
	p.keepInstances()
	absentClass, err := p.findAbsentClass(ctx)
	if err != nil {
		return err
	}
	p.planStorage(absentClass)
	o, err := p.gather(ctx)
	if err != nil {
		return err
	}
	if err := p.view.checkVolumes(o.record); err != nil {
		p.obstruct(health.ReasonInvalidSpec, "%v", err)
		return nil
	}
	ok, err := p.prepareKeys(ctx, o)
	if err != nil || !ok {
		return err
	}
	askedVersion := p.Spec.Version
	state, ok, err := p.decideState(o)
	if err != nil || !ok {
		return err
	}

	for _, m := range o.blocked() {
		p.noteBlocked(m)
	}
	if len(o.blocked()) > 0 && o.set.ownership != ours && !o.remakesSet() {
		// The pods' Role would reach into someone else's objects.
		return nil
	}
	if err := p.describeNodes(ctx, &state); err != nil {
		return err
	}
	p.noteState(&state)
	state.Orders.Finished, err = p.advanceOperations(ctx, &o.users)
	if err != nil {
		return err
	}
	state.Orders.Drill = drillOrder(p.Postgresql, p.findings.storages)
	p.planCheck()
	if err := p.reconcileCheck(ctx); err != nil {
		return err
	}
	state.Upgrade, state.Online = p.advanceUpgrade(askedVersion)
	size := p.withSpares(sizeFor(p.Postgresql, &p.view))
	state.Orders.MeasureData = p.findings.storage.measures
	p.findings.step = p.decideStep(size)
	plan := &plan{objects: o, state: state, size: size}
	o.set.want = p.wantedSet(size.replicas)
	if err := p.beginStorageStep(ctx, plan); err != nil {
		return err
	}
	if err := p.carryOut(ctx, plan); err != nil {
		return err
	}
	p.noteOldKubelets()
	return nil
}

// checkVolumes refuses a resource that was made again with other settings than
// the volumes it finds, which the CRD's own rules cannot see.
func (v *view) checkVolumes(record *managed) error {
	hasClaims := func(m member) bool { return len(m.claims) > 0 }
	if !slices.ContainsFunc(v.members[:], hasClaims) {
		return nil
	}
	for _, setting := range []struct{ field, annotation string }{
		{"spec.store", build.StoreAnnotation},
		{"spec.storage", build.VolumesAnnotation},
	} {
		was := record.have.GetAnnotations()[setting.annotation]
		wanted := record.want.GetAnnotations()[setting.annotation]
		// The WAL can move to a claim of its own, and back.
		isAboutVolumes := setting.annotation == build.VolumesAnnotation
		staysInClaims := isAboutVolumes && was != build.NoClaims && wanted != build.NoClaims
		if was != "" && was != wanted && !staysInClaims {
			return fmt.Errorf("%s: the volumes that were kept are for %s; since that cannot be edited, delete this "+
				"resource, which keeps them, and apply it again to suit them, or else delete them and ConfigMap %s",
				setting.field, was, record.want.GetName())
		}
	}
	return nil
}

// decideState gives the desired state that goes with the keys, if there can be one.
func (p *pass) decideState(o *objects) (state desired.State, ok bool, err error) {
	set := o.set.have.(*appsv1.StatefulSet)
	p.Platform.PostgresImage = defaultImage(p.Postgresql, p.platform.PostgresImage, o.record.have, set)
	p.planUpgrade(o.record.have, set)
	p.findings.origin = inheritOrigin(p.findings.origin, o.record.have)

	declared, err := p.prepareUsers(o, p.Endpoint(o.keyring.Server.Trusted()))
	if err != nil {
		return state, false, err
	}
	state = compile.State(p.withRealSizes(), o.keyring, declared)
	if strictMustWait(p.Postgresql, &p.view, o.stateInForce) {
		state.Mode = ha.ModeQuorum
		p.findings.notices = append(p.findings.notices, strictPending)
	}
	if needsLogicalWAL(p.findings.upgrade) {
		state.Parameters["wal_level"] = "logical"
	}
	state.Edition = p.edition()
	state.Home = o.keyring.Home
	state.Origin = originToCheck(p.Postgresql, p.findings.origin)
	if !p.settleRules(&state, o.stateInForce) {
		return state, false, nil
	}
	// The arbiter is added here and in steer, since howdah local runs none.
	if p.Spec.Arbiter != nil {
		state.ArbiterBytes = p.smallestClaim(layout.ArbiterVolume)
	}
	state.Backup = p.backup()
	state.Source = p.source()
	p.rememberImport(state.Source)
	state.Followed = p.followed(state.Source, o.stateInForce)
	state.Monitoring = p.monitoring(o.stateInForce)
	if p.Spec.Store.Etcd == nil {
		return state, true, nil
	}
	state.Etcd = p.etcd()
	if state.Etcd == nil && o.stateInForce != nil {
		// The members keep the access that they have, and get the rest of the state.
		state.Etcd = o.stateInForce.Etcd
	}
	return state, state.Etcd != nil, nil
}

// noteState records what the members are measured against, now that the spec is acted on.
func (p *pass) noteState(state *desired.State) {
	f := &p.findings
	f.revision = state.Revision()
	f.inputs = p.Inputs()
	f.arbiterInputs = p.ArbiterInputs()
	f.origin = advanceOrigin(p.Postgresql, &p.view, f.origin, f.revision)
	f.notices = slices.Concat(f.notices, noticeOfUnusedSource(p.Postgresql, &p.view, f.origin), p.noticesOfLimits())
	if held := f.storage.held; held.Reason == health.ReasonDataDoesNotFit || held.Reason == health.ReasonClassMissing {
		p.obstruct(held.Reason, "%s", held.Message)
	} else if held.Found() && !p.Spec.Hibernate {
		f.pending = cmp.Or(f.pending, held)
	}
}

func (p *pass) decideStep(s size) rollout.Step {
	step := nextStep(p.Cluster, &p.view, &p.findings, p.platform.AgentImage, s, p.now)
	p.comeBack(p.findings.nextProof)
	if p.holdsRollouts() {
		step = heldForUpgrade(step)
	} else if p.view.upgrade().UnderWay() {
		// Members that an upgrade has stopped are not broken.
		return rollout.Step{}
	}
	// An invalid spec may be an attempt to take back, or to pause, the change that is being rolled out.
	leavePodsAlone := p.specRefused || p.view.oldKubernetes != nil
	if leavePodsAlone && !step.Asked {
		return rollout.Step{}
	}
	// This pass stores the progress, and that write brings the next pass.
	if !rollout.Progress(p.Status.Rollout).Foretells(step, p.findings.rollout) {
		return rollout.Step{Cause: step.Cause}
	}
	return step
}

// carryOut writes the objects, and disturbs a member only if every one of them is as it should be.
func (p *pass) carryOut(ctx context.Context, plan *plan) error {
	if err := p.applyAll(ctx, plan); err != nil {
		return err
	}
	// None of these depends on another, so each runs whatever becomes of the rest.
	pruneErr := p.prune(ctx, plan.objects)
	claimsErr := p.reconcileClaims(ctx, plan.size.replicas)
	var replaceErr error
	if plan.keys.applied {
		replaceErr = p.replaceMember(ctx)
	}
	copiesErr := p.deliverCopies(ctx, plan.objects)
	secretsErr := p.dropSecrets(ctx)
	if err := errors.Join(pruneErr, claimsErr, replaceErr, copiesErr, secretsErr); err != nil {
		return err
	}
	if !plan.intact() {
		return nil
	}
	stepErr := p.takeStep(ctx, p.findings.step)
	drillErr := p.reconcileDrill(ctx, plan.state.Orders.Drill)
	podsErr := p.standInForController(ctx, p.view.set)
	uselessErr := p.dropUselessClaims(ctx)
	return errors.Join(stepErr, drillErr, podsErr, uselessErr)
}

// applyAll writes the objects in order.
func (p *pass) applyAll(ctx context.Context, plan *plan) error {
	for _, m := range plan.all {
		if plan.waits(m) {
			continue
		}
		if !hasTemplates(m) {
			plan.refused = true
			if err := p.dropSet(ctx, m); err != nil {
				return err
			}
			continue
		}
		if err := p.complete(plan, m); err != nil {
			return err
		}
		if err := p.apply(ctx, m); err != nil {
			return err
		}
		if m.applied {
			p.noteApplied(plan.objects, m)
			continue
		}
		user, isUsersSecret := plan.users.ownerOf(m)
		if !isUsersSecret {
			plan.refused = true
			continue
		}
		plan.users.keepPasswords(user)
		declared, err := p.declareUsers(plan.objects)
		if err != nil {
			return err
		}
		plan.state.Users = declared
		p.findings.revision = plan.state.Revision()
	}
	return nil
}

// waits reports whether an object is to be passed over, given how the earlier ones fared.
func (o *objects) waits(m *managed) bool {
	switch kind := kindOf(m.want); {
	case !m.writable():
		return true
	case m == o.slice || m == o.endpoints:
		return !o.service.writable() || o.service.have.GetUID() == ""
	case m == o.desired:
		// Members must not have certificates whose keys are not kept.
		return o.refused
	case m == o.pooler:
		// Poolers must have what the members have. A refusal of any later object does not hold them up.
		return !o.desired.applied
	case kind == kindStatefulSet || kind == kindDeployment:
		// New pods would use objects that are missing, or someone else's.
		return (m.ownership == absent || !hasTemplates(m)) && !o.intact()
	}
	return false
}

// complete fills in what could not be known when an object was gathered.
func (p *pass) complete(plan *plan, m *managed) error {
	switch m {
	case plan.record:
		m.want = p.Record(p.findings.origin.Source)
	case plan.keys:
		m.want = p.keysSecret(plan.objects)
	case plan.slice:
		m.want = p.EndpointSlice(firstFamily(plan.service.have.(*corev1.Service)))
	case plan.desired:
		encoded, err := p.steer(plan.state, plan.size, plan.record.have).Encode()
		if err != nil {
			return err
		}
		m.want = p.Desired(encoded)
	case plan.pooler:
		m.want = p.PoolerSecret(p.poolerState(plan).Encode())
	}
	// These are as they should be, and have come back with defaults.
	if set, isSet := m.want.(*appsv1.StatefulSet); isSet && m.ownership == ours {
		set.Spec.VolumeClaimTemplates = m.have.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates
	}
	return nil
}

func firstFamily(service *corev1.Service) corev1.IPFamily {
	if len(service.Spec.IPFamilies) == 0 {
		return corev1.IPv4Protocol
	}
	return service.Spec.IPFamilies[0]
}

func (p *pass) noteApplied(o *objects, m *managed) {
	switch poolers, isDeployment := m.have.(*appsv1.Deployment); {
	case isDeployment:
		p.notePoolers(poolers)
	case m == o.set:
		// Status works the state of this one out from the members.
		p.view.set = m.have.(*appsv1.StatefulSet)
	case m == o.arbiter:
		p.view.arbiterSet = m.have.(*appsv1.StatefulSet)
		p.note(m.want, v1.ObjectReady, "")
	default:
		p.note(m.want, v1.ObjectReady, "")
	}
}
