package zalando

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// oddValues stand in for any part of a manifest.
var oddValues = []any{
	nil, "", " ", 0, 1, -1, 12, 1.5, 1 << 40, true, false, "off", "1e3", "0x1F", "null", "~",
	"Üb er", "a\nb", "a\x00b", "\u0085", "a: b # c", `"`, `\`, "postgres", "all", "pg_x",
	"512Mi", "9Ei", "1e99", "{{ .Values.x }}",
	strings.Repeat("a", 60), strings.Repeat("a", 300), strings.Repeat("a ", 3000),
	"host all all all trust", "hostnossl a b ::1/128 md5", `hostssl "a b",c d all md5 \`,
	[]any{}, []any{nil}, []any{map[string]any{}}, []any{"a", "a"}, map[string]any{}, map[string]any{"a": nil},
}

// mutated drops, repeats, renames and replaces parts of a tree, each with a chance of one in odds.
func mutated(random *rand.Rand, tree any, odds int) any {
	odd := func() any { return oddValues[random.IntN(len(oddValues))] }
	if random.IntN(odds) == 0 {
		return odd()
	}
	switch tree := tree.(type) {
	case map[string]any:
		changed := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			child := mutated(random, tree[key], odds)
			if text, ok := odd().(string); ok && random.IntN(odds) == 0 {
				key = text
			}
			if random.IntN(odds) > 0 {
				changed[key] = child
			}
		}
		return changed
	case []any:
		changed := []any{}
		for _, item := range tree {
			changed = append(changed, mutated(random, item, odds))
			if random.IntN(odds) == 0 {
				changed = append(changed, item)
			}
		}
		return changed
	}
	return tree
}

// generate makes a manifest of some of the fixture's fields, with a few of them spoiled.
func generate(t *testing.T, seed uint64) (manifest []byte, options Options) {
	var tree map[string]any
	if err := yaml.Unmarshal([]byte(fixture(t, "everything.yaml")), &tree); err != nil {
		t.Fatal(err)
	}
	random, spec := rand.New(rand.NewPCG(seed, 0)), tree["spec"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(spec)) {
		if !slices.Contains([]string{"postgresql", "volume", "numberOfInstances"}, key) && random.IntN(2) == 0 {
			delete(spec, key)
		}
	}
	manifest, _ = json.Marshal(mutated(random, tree, 100))
	return manifest, Options{Move: Move(random.IntN(3))}
}

func TestWhateverIsPrintedIsAccepted(t *testing.T) {
	server := apiserver.Start(t)
	create := func(text []byte, options ...client.CreateOption) error {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal(text, &object); err != nil {
			return err
		}
		if object.GetKind() == v1.Kind {
			object.SetNamespace("default")
		}
		return server.Client.Create(t.Context(), &object, append(options, client.FieldValidation("Strict"))...)
	}
	if err := create(manifests.PostgresqlDefinition); err != nil {
		t.Fatal(err)
	}
	wait.For(t, "the CRD", func() error { return create([]byte(fixture(t, "everything.want.yaml")), client.DryRunAll) })

	const seeds = 300
	printed := 0
	for seed := range uint64(seeds) {
		manifest, options := generate(t, seed)
		result := Import(manifest, options)
		if remarks := lines(result.Notes) + lines(result.Faults); strings.Contains(remarks, "HUSH") {
			t.Errorf("seed %d shows a secret:\n%s", seed, remarks)
		}
		if len(result.Faults) > 0 {
			continue
		}
		printed++
		data, _ := yaml.YAMLToJSONStrict(result.Resources)
		resource, err := v1.Decode(data)
		if err == nil {
			err = resource.Validate().ToAggregate()
		}
		if err == nil {
			err = create(result.Resources, client.DryRunAll)
		}
		if err != nil {
			t.Errorf("seed %d: %.500v", seed, err)
		}
	}
	if printed < seeds/5 || printed > seeds*4/5 {
		t.Errorf("%d of %d manifests were converted, which tests too little", printed, seeds)
	}
}
