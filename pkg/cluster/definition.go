package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// installDefinitions creates each CRD that is missing. It never changes one.
func installDefinitions(ctx context.Context, config *rest.Config) error {
	if err := installDefinition(ctx, config, "postgresqls", manifests.PostgresqlDefinition); err != nil {
		return err
	}
	return installDefinition(ctx, config, "postgresqlbackups", manifests.PostgresqlBackupDefinition)
}

func installDefinition(ctx context.Context, config *rest.Config, plural string, manifest []byte) error {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	isServed := func(context.Context) (bool, error) {
		list, err := server.ServerResourcesForGroupVersion(v1.GroupVersion.String())
		if err != nil {
			return false, client.IgnoreNotFound(err)
		}
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }), nil
	}
	served, err := isServed(ctx)
	if err != nil || served {
		return err
	}
	if err := createDefinition(ctx, config, manifest); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, isServed)
}

func createDefinition(ctx context.Context, config *rest.Config, manifest []byte) error {
	var definition unstructured.Unstructured
	if err := yaml.Unmarshal(manifest, &definition); err != nil {
		return fmt.Errorf("decode a CRD: %w", err)
	}
	writer, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	if err := writer.Create(ctx, &definition); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("the CRD %s is missing; apply manifests/crd: %w", definition.GetName(), err)
	}
	logrus.Info("Installed the CRD " + definition.GetName())
	return nil
}
