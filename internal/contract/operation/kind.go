package operation

import (
	"encoding/json"
	"fmt"
	"time"
)

// Kind names a type of Parameters in the stored format.
type Kind string

// The kinds.
const (
	KindSwitchover   Kind = "Switchover"
	KindForcePromote Kind = "ForcePromote"
	KindRestart      Kind = "Restart"
	KindReplace      Kind = "Replace"
	KindReinitialize Kind = "Reinitialize"
	KindRotate       Kind = "Rotate"
	KindBackup       Kind = "Backup"
	KindRestore      Kind = "Restore"
)

// decoders has an entry for every kind.
var decoders = map[Kind]func(json.RawMessage) (Parameters, error){
	KindSwitchover:   decode[Switchover],
	KindForcePromote: decode[ForcePromote],
	KindRestart:      decode[Restart],
	KindReplace:      decode[Replace],
	KindReinitialize: decode[Reinitialize],
	KindRotate:       decode[Rotate],
	KindBackup:       decode[Backup],
	KindRestore:      decode[Restore],
}

// Parameters say what an operation is to do, and hold the rules of its kind.
type Parameters interface {
	Kind() Kind
	// achieved reports whether the facts show the operation's effect. A fact that is missing shows nothing.
	achieved(o Operation, facts Facts) bool
	// proceed gives the next progress of an operation that is due, has not ended, and is not achieved.
	proceed(o Operation, facts Facts, hasTurn bool) Progress
}

func decode[P Parameters](data json.RawMessage) (Parameters, error) {
	var parameters P
	err := json.Unmarshal(data, &parameters)
	return parameters, err
}

// unknown holds the parameters of a kind that a later release has added. Such an
// operation is kept as it is, and never acted on.
type unknown struct {
	kind Kind
	data json.RawMessage
}

func (u unknown) Kind() Kind { return u.kind }

func (u unknown) MarshalJSON() ([]byte, error) { return u.data.MarshalJSON() }

func (unknown) achieved(Operation, Facts) bool { return false }

func (unknown) proceed(o Operation, _ Facts, _ bool) Progress { return o.Progress }

func (o Operation) isKnown() bool { return decoders[o.Kind()] != nil }

// encoded is an Operation as it is stored and sent.
type encoded struct {
	ID         ID              `json:"id"`
	Kind       Kind            `json:"kind"`
	Parameters json.RawMessage `json:"parameters"`
	NotBefore  time.Time       `json:"notBefore,omitzero"`
	Deadline   time.Time       `json:"deadline,omitzero"`
	Progress
}

// MarshalJSON writes the kind beside the parameters.
func (o Operation) MarshalJSON() ([]byte, error) {
	parameters, err := json.Marshal(o.Parameters)
	if err != nil {
		return nil, err
	}
	return json.Marshal(encoded{
		ID:         o.ID,
		Kind:       o.Kind(),
		Parameters: parameters,
		NotBefore:  o.NotBefore,
		Deadline:   o.Deadline,
		Progress:   o.Progress,
	})
}

// UnmarshalJSON chooses the type of the parameters by the kind.
func (o *Operation) UnmarshalJSON(data []byte) error {
	var e encoded
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	*o = Operation{
		ID:         e.ID,
		Parameters: unknown{kind: e.Kind, data: e.Parameters},
		NotBefore:  e.NotBefore,
		Deadline:   e.Deadline,
		Progress:   e.Progress,
	}
	if !o.isKnown() {
		return nil
	}
	parameters, err := decoders[e.Kind](e.Parameters)
	if err != nil {
		return fmt.Errorf("the parameters of operation %s: %w", e.ID, err)
	}
	o.Parameters = parameters
	return nil
}
