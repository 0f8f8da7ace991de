package cluster

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Why a request does not run.
const (
	createdWithIt = "the resource was created with it"
	seenBefore    = "this value has been given before; to ask again, add a slash and any new text to it"
)

// requestKind says how an annotation becomes an operation.
type requestKind struct {
	annotation string
	// judge binds a new request to the cluster as it is, in its receipt, or says why it is refused.
	judge func(p *pass, receipt *v1.RequestStatus) (refusal string)
	// parameters gives what a receipt asks for.
	parameters func(p *pass, receipt v1.RequestStatus) operation.Parameters
	// atOnce admits the operation before its receipt has been stored.
	atOnce bool
}

var requestKinds = []requestKind{
	{annotation: v1.AnnotationSwitchover, judge: judgeSwitchover, parameters: switchoverOf},
	{annotation: v1.AnnotationForcePromote, judge: judgeForcePromote, parameters: forcePromoteOf},
	{annotation: v1.AnnotationReplace, judge: judgeReplace, parameters: replaceOf},
	{annotation: v1.AnnotationRestart, judge: judgeRestart, parameters: restartOf},
	// A rotation is bound to its value alone. The command line reads the user's Secret as soon
	// as it sees the receipt, so the Secret must be written first.
	{annotation: v1.AnnotationRotate, judge: judgeRotate, parameters: rotateOf, atOnce: true},
}

// isFirst reports whether the resource has never had a status.
func (p *pass) isFirst() bool { return p.Status.ObservedGeneration <= 0 }

// skipWhatItWasCreatedWith keeps the first pass's requests from ever running, however far that came.
func (p *pass) skipWhatItWasCreatedWith() {
	p.findings.requests = nil
	for _, kind := range requestKinds {
		if value, present := p.Annotations[kind.annotation]; present {
			receipt := v1.RequestStatus{Annotation: kind.annotation, Value: value, Refused: createdWithIt}
			p.findings.requests = append(p.findings.requests, receipt)
		}
	}
	// The spec may be invalid, and then p.Spec does not have the sequence.
	sequence, _, _ := unstructured.NestedInt64(p.resource.Object, "spec", "restore", "sequence")
	if sequence > 0 {
		p.findings.restore = &v1.RestoreStatus{
			Sequence: sequence,
			Phase:    v1.WorkSkipped,
			Asked:    p.CreationTimestamp,
			Message:  createdWithIt,
		}
	}
}

// takeRequests judges the annotations that are new, and admits those whose receipt has been stored.
//
// The receipt comes first because it is written to the resource itself. The command line withdraws
// a request by a write to the same version of the resource, so only one of the two can succeed.
func (p *pass) takeRequests() {
	if p.isFirst() {
		return
	}
	all := &p.view.operations
	for _, receipt := range p.Status.Requests {
		all.ledger.Remember(receipt.Annotation, receipt.Value)
	}
	for _, kind := range requestKinds {
		value, present := p.Annotations[kind.annotation]
		if !present {
			continue
		}
		receipt, stored := p.storedReceipt(kind.annotation, value)
		if !stored {
			receipt = p.judgeRequest(kind, value)
		}
		all.receipts = append(all.receipts, receipt)
		if receipt.Refused != "" || !stored && !kind.atOnce {
			continue
		}
		// One whose end is in its receipt leaves the ledger now. If it left only with its
		// annotation, the next request would have to wait for that write.
		if o := operationOf(receipt, kind.parameters(p, receipt)); !o.Ended() {
			all.admit(o)
		}
	}
}

func (p *pass) storedReceipt(annotation, value string) (v1.RequestStatus, bool) {
	at := slices.IndexFunc(p.Status.Requests, func(r v1.RequestStatus) bool {
		return r.Annotation == annotation && r.Value == value
	})
	if at < 0 {
		return v1.RequestStatus{}, false
	}
	return p.Status.Requests[at], true
}

func (p *pass) judgeRequest(kind requestKind, value string) v1.RequestStatus {
	receipt := v1.RequestStatus{Annotation: kind.annotation, Value: value}
	if p.view.operations.ledger.Remembers(kind.annotation, value) {
		receipt.Refused = seenBefore
		return receipt
	}
	refusal := kind.judge(p, &receipt)
	receipt.Refused = refusal
	return receipt
}

func idOf(receipt v1.RequestStatus) operation.ID {
	return operation.ID(receipt.Annotation + "=" + receipt.Value)
}

// operationOf carries a receipt's progress over, in case the ledger has been lost. A receipt
// of the first release has none, and the facts then show whether its operation is done.
func operationOf(receipt v1.RequestStatus, parameters operation.Parameters) operation.Operation {
	o := operation.New(idOf(receipt), parameters)
	o.Deadline = timeOf(receipt.Expires).UTC()
	o.Phase = cmp.Or(operation.Phase(receipt.Phase), o.Phase)
	o.Step = operation.Step(receipt.Step)
	return o
}

// describeRequests gives the receipts with the progress of their operations.
func (all *operations) describeRequests() []v1.RequestStatus {
	receipts := slices.Clone(all.receipts)
	for i := range receipts {
		receipt := &receipts[i]
		o, admitted := all.ledger.Get(idOf(*receipt))
		if !admitted {
			continue
		}
		receipt.Phase = v1.WorkPhase(o.Phase)
		receipt.Step = string(o.Step)
		if o.Kind() == operation.KindForcePromote && o.Phase == operation.Skipped {
			receipt.Term = 0
			receipt.Refused = subjectOf(*receipt) + " was not running with usable data in time"
		}
	}
	return receipts
}

// subjectOf gives the part of a request's value before the slash.
func subjectOf(receipt v1.RequestStatus) string {
	name, _, _ := strings.Cut(receipt.Value, "/")
	return strings.TrimSpace(name)
}
