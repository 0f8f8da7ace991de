package cluster

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestRulesThatForgetAUserAreRefusedAndThoseInForceStay(t *testing.T) {
	const (
		given    = "hostssl shop app 10.0.0.0/8 md5"
		compiled = `hostssl shop app,"howdah_twin_app" 10.0.0.0/8 md5`
		catchAll = "hostssl all all all scram-sha-256"
		both     = "users: [{name: app}, {name: report}], "
	)
	t.Parallel()
	b := newBench(t, sharedServer(t))
	var secret corev1.Secret
	awaitState := func(workMem string, rules ...string) (state desired.State) {
		t.Helper()
		wait.For(t, "the members' state", func() error {
			if err := b.get(layout.Desired("shop"), &secret); err != nil {
				return err
			}
			var err error
			state, err = desired.Decode(secret.Data[layout.StateKey])
			b.must(err)
			if !slices.Equal(state.HBA, rules) || state.Parameters["work_mem"] != workMem {
				return fmt.Errorf("it has %q and %q", state.HBA, state.Parameters)
			}
			return nil
		})
		return state
	}

	// A new cluster has no rules to go on with.
	b.create(resourceOf("shop", both+"hba: ["+given+"]"))
	b.start()
	b.awaitStalled("shop", "`hostssl all \"report\" all scram-sha-256`")
	if err := b.get(layout.Desired("shop"), &secret); !apierrors.IsNotFound(err) {
		t.Fatalf("the members were given a state: %v", err)
	}
	b.must(b.setSpec("users: [{name: app}], hba: [" + given + "]"))
	state := awaitState("", compiled)

	// The released operator put a catch-all last, on which the second user relies.
	b.stop()
	state.HBA = append(state.HBA, catchAll)
	encoded, err := state.Encode()
	b.must(err)
	secret.Data[layout.StateKey] = encoded
	b.must(b.Client.Update(t.Context(), &secret))
	b.must(b.setSpec(both + "parameters: {work_mem: 5MB}, hba: [" + given + "]"))
	b.start()
	b.awaitStalled("shop", "the rules in force stay")
	awaitState("5MB", compiled, catchAll)

	b.must(b.setSpec(both + "hba: [" + given + ", host all all all reject]"))
	awaitState("", compiled, "hostssl all all all reject")
	b.awaitSeen()
}
