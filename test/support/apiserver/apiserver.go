// Package apiserver gives tests a real Kubernetes API server, with no
// controllers and no kubelets.
package apiserver

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/howdah-pg/howdah/internal/sys/kube"
	"github.com/howdah-pg/howdah/test/support/needs"
)

// Server is an API server and an administrator's access to it.
type Server struct {
	Config     *rest.Config
	Client     client.Client
	KubeConfig []byte
}

// Start runs one until the test ends, from the rig's programs.
func Start(t testing.TB) *Server {
	t.Helper()
	programs := cmp.Or(os.Getenv("KUBE_RIG_BIN"), "/opt/kube-rig/bin")
	needs.Program(t, filepath.Join(programs, "etcd"), "rig")
	log.SetLogger(kube.LogToLogrus())
	environment := &envtest.Environment{
		BinaryAssetsDirectory:    programs,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
	}
	environment.ControlPlane.GetAPIServer().Configure().Set("service-cluster-ip-range", "10.96.0.0/16").
		Append(
			"enable-admission-plugins",
			"OwnerReferencesPermissionEnforcement",
		).Append("disable-admission-plugins", "StorageObjectInUseProtection")
	config, err := environment.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = environment.Stop() })
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	s := &Server{Config: config, KubeConfig: environment.KubeConfig}
	s.Client, err = client.New(config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}
