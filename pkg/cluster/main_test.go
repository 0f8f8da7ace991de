package cluster

import (
	"flag"
	"os"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
)

// shared is the one API server of the package's tests, each of which has a namespace of its own.
var shared struct {
	sync.Mutex
	server   *apiserver.Server
	cleanups []func()
}

func TestMain(m *testing.M) {
	// The tests' client uses this scheme, which must not change while they run.
	if err := v1.AddToScheme(scheme.Scheme); err != nil {
		panic(err)
	}
	// The tests mostly wait, so more of them run at once than there may be processors.
	// A value on the command line is read later, and so wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
	os.Exit(code)
}

// untilTheEnd is a test whose cleanups wait for the end of all tests.
type untilTheEnd struct{ testing.TB }

func (untilTheEnd) Cleanup(cleanup func()) { shared.cleanups = append(shared.cleanups, cleanup) }

// sharedServer starts the API server when it is first needed. Under -short it skips the test.
func sharedServer(t *testing.T) *apiserver.Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server := apiserver.Start(untilTheEnd{t})
		if err := installDefinitions(t.Context(), server.Config); err != nil {
			t.Fatal(err)
		}
		shared.server = server
	}
	return shared.server
}

// runBenches runs tests side by side, each on a bench of its own.
func runBenches(t *testing.T, tests map[string]func(*bench)) {
	server := sharedServer(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newBench(t, server))
		})
	}
}
