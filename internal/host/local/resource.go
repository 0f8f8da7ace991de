// Package local runs a resource as processes on this machine.
package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/internal/sys/input"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// faultLimit is how many faults of a resource are named.
const faultLimit = 100

// ReadResource finds the one Postgresql in a file, and judges it as the API
// server and the operator would. It names what it passes over.
func ReadResource(ctx context.Context, path string) (*v1.Postgresql, []string, error) {
	return readResource(ctx, path, checkRunnable)
}

// ErrNoManifest is wrapped by the error about a file whose first document has no kind, or that is a directory.
var ErrNoManifest = errors.New("kind: Required value")

// ReadManifest is ReadResource for one that need not run here.
func ReadManifest(ctx context.Context, path string) (*v1.Postgresql, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, ErrNoManifest
	}
	resource, _, err := readResource(ctx, path, func(*v1.PostgresqlSpec) error { return nil })
	return resource, err
}

func readResource(
	ctx context.Context, path string, check func(*v1.PostgresqlSpec) error,
) (*v1.Postgresql, []string, error) {
	type found struct {
		resource *v1.Postgresql
		notes    []string
	}
	result, err := input.Within(ctx, input.Resource.Time, func() (found, error) {
		data, err := input.ReadFile(path, input.Resource.Size)
		if err != nil {
			return found{}, err
		}
		resource, notes, err := findResource(data)
		if err == nil {
			err = check(&resource.Spec)
		}
		if err == nil {
			faults := resource.Validate()
			err = faults[:min(len(faults), faultLimit)].ToAggregate()
		}
		if err != nil {
			return found{}, fmt.Errorf("%s: %w", path, err)
		}
		return found{resource, append(notes, kubernetesOnly(&resource.Spec)...)}, nil
	})
	return result.resource, result.notes, err
}

func findResource(data []byte) (resource *v1.Postgresql, notes []string, err error) {
	nodes, err := input.NewReader(input.Resource).YAML(data)
	if err != nil {
		return nil, nil, err
	}
	for _, node := range nodes {
		// The conversion is kubectl's, with its reading of yes, off and 010.
		document, err := yamlv3.Marshal(node)
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err != nil {
			// It has a line for each repeated key, and so can be very long.
			return nil, nil, fmt.Errorf("the document from line %d on: %.2000w", node.Line, err)
		}
		var header metav1.TypeMeta
		err = json.Unmarshal(document, &header)
		switch {
		case string(document) == "null":
		case err != nil || header.Kind == "":
			return nil, nil, fmt.Errorf("line %d: %w", node.Line, ErrNoManifest)
		case header.Kind != v1.Kind:
			notes = append(notes, "passing over a "+header.Kind)
		case header.APIVersion != v1.GroupVersion.String():
			return nil, nil, fmt.Errorf("apiVersion: Unsupported value: %q: supported values: %q",
				header.APIVersion, v1.GroupVersion)
		case resource != nil:
			return nil, nil, fmt.Errorf("line %d: a second Postgresql begins, and a directory holds one cluster",
				node.Line)
		default:
			resource, err = v1.Decode(document)
			if err != nil {
				return nil, nil, explainType(err)
			}
		}
	}
	if resource == nil {
		return nil, nil, errors.New(strings.Join(append(notes, "there is no resource of kind "+v1.Kind), "; "))
	}
	return resource, notes, nil
}

func checkRunnable(spec *v1.PostgresqlSpec) error {
	switch source := spec.Source; {
	case spec.Hibernate:
		return errors.New("spec.hibernate: there is nothing to run")
	case spec.External != nil:
		return errors.New("spec.external: there is nothing to run")
	case source != nil && (source.Standby || source.Backup == nil && !source.Empty):
		return errors.New("spec.source: all but a backup to restore, and empty, works only on Kubernetes")
	}
	return nil
}

// explainType says in the file's own terms that a value is of the wrong type.
func explainType(err error) error {
	wrong, is := errors.AsType[*json.UnmarshalTypeError](err)
	if !is {
		return err
	}
	wanted, known := map[reflect.Kind]string{
		reflect.String: "text, in quotes",
		reflect.Bool:   "true or false, without quotes",
		reflect.Int32:  "a whole number, without quotes",
		reflect.Slice:  "a list",
		reflect.Map:    "a mapping",
		reflect.Struct: "a mapping",
	}[wrong.Type.Kind()]
	if !known {
		return err
	}
	return fmt.Errorf("%s: Invalid value: %s: must be %s", wrong.Field, wrong.Value, wanted)
}

// kubernetesOnly names the fields that are set and have no effect here.
func kubernetesOnly(spec *v1.PostgresqlSpec) (notes []string) {
	rotates := func(u v1.User) bool { return u.Rotation != nil }
	sharesSecret := func(u v1.User) bool { return len(u.SecretNamespaces) > 0 }
	for field, value := range map[string]any{
		"image":                    spec.Image,
		"store":                    spec.Store,
		"pod":                      spec.Pod,
		"services":                 spec.Services,
		"networkPolicy":            spec.NetworkPolicy,
		"disruptionBudget":         spec.DisruptionBudget,
		"maintenanceWindows":       spec.MaintenanceWindows,
		"restore":                  spec.Restore,
		"pooler":                   spec.Pooler,
		"arbiter":                  spec.Arbiter,
		"upgrade.method":           spec.Upgrade.Method == v1.UpgradeOnline,
		"upgrade.hold":             spec.Upgrade.Hold,
		"upgrade.wayBack":          spec.Upgrade.WayBack,
		"tls.lifetime":             spec.TLS.Lifetime,
		"tls.caLifetime":           spec.TLS.CALifetime,
		"tls.issuer":               spec.TLS.Issuer,
		"tls.serverSecret":         spec.TLS.ServerSecret,
		"tls.internalSecret":       spec.TLS.InternalSecret,
		"users[].rotation":         slices.ContainsFunc(spec.Users, rotates),
		"users[].secretNamespaces": slices.ContainsFunc(spec.Users, sharesSecret),
	} {
		if !reflect.ValueOf(value).IsZero() {
			notes = append(notes, "spec."+field+" has no meaning outside Kubernetes")
		}
	}
	if spec.Arbiter != nil && spec.Instances == 2 && spec.DurabilityMode() == v1.DurabilityStrict {
		notes = append(notes, "without the arbiter, commits wait in strict mode while either member is away")
	}
	slices.Sort(notes)
	return notes
}
