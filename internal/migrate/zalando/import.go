// Package zalando turns manifests of the Zalando operator into Howdah's resources.
// It does no I/O. Its remarks name fields and never quote a value that could be secret.
package zalando

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/input"
)

// SizeLimit is the most bytes of input.
var SizeLimit = input.Export.Size

const (
	// OldName stands for a cluster's old name in Options.Name.
	OldName = "{name}"

	group      = "acid.zalan.do"
	mostFaults = 100

	// These bound the work on one manifest. Kubernetes stores no object of that size.
	manifestValues = 100_000
	manifestBytes  = 3 << 20
)

// Move says how a new cluster gets the old one's data.
type Move int

// The ways to get the data.
const (
	// MoveNothing leaves the source as the manifest has it.
	MoveNothing Move = iota
	// MoveByFollowing makes a standby cluster of the old one.
	MoveByFollowing
	// MoveByDump copies it once, by dump and restore.
	MoveByDump
)

// Options apply to every manifest.
type Options struct {
	// Version replaces PostgreSQL's major version, unless it is zero.
	Version int32
	// Name defaults to the old name, to which a move adds "-howdah".
	Name string
	Move Move
}

// Remark is about one place in the input.
type Remark struct {
	Line int
	// Cluster and Field may be empty.
	Cluster, Field, Text string
}

func (r Remark) String() string {
	parts := []string{fmt.Sprintf("line %d", r.Line), r.Cluster, r.Field, r.Text}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Result has either Resources or Faults.
type Result struct {
	// Resources are YAML documents.
	Resources []byte
	// Notes name what is not carried over, or works differently.
	Notes []Remark
	// Faults are the reasons why there are no Resources.
	Faults []Remark
}

// remarks collects what is said of the input.
type remarks struct{ notes, faults []Remark }

// Import converts every manifest of a file, or none.
func Import(data []byte, options Options) Result {
	var r remarks
	var manifests []*value
	for _, document := range parse(data, &r) {
		manifests = append(manifests, findManifests(document)...)
	}
	if len(manifests) == 0 && len(r.faults) == 0 {
		text := "the input has no manifest with apiVersion " + group + "/v1 and kind postgresql"
		return Result{Notes: r.notes, Faults: []Remark{{Line: 1, Text: text}}}
	}
	var documents []string
	lines := map[string]int{}
	for _, manifest := range manifests {
		if values, bytes := manifest.measure(); values > manifestValues || bytes > manifestBytes {
			manifest.refuse("one manifest may hold %d values and %d MiB, with aliases spelled out",
				manifestValues, manifestBytes>>20)
			continue
		}
		notes, faults := len(r.notes), len(r.faults)
		c := convert(manifest, options)
		id := c.out.Namespace + "/" + c.out.Name
		if line, taken := lines[id]; taken {
			c.metadata.get("name").refuse("the manifest on line %d would get the same name; with --name, use %s",
				line, OldName)
		}
		lines[id] = manifest.line
		if len(r.faults) == faults {
			documents = append(documents, c.render())
		}
		for _, added := range [][]Remark{r.notes[notes:], r.faults[faults:]} {
			for i := range added {
				added[i].Cluster = shown(c.oldName)
			}
		}
	}
	if len(r.faults) > 0 {
		return Result{Faults: inOrder(r.faults)}
	}
	return Result{Resources: []byte(strings.Join(documents, "---\n")), Notes: inOrder(r.notes)}
}

// inOrder sorts remarks by line, and drops those that are repeated.
func inOrder(remarks []Remark) []Remark {
	slices.SortStableFunc(remarks, func(a, b Remark) int { return cmp.Compare(a.Line, b.Line) })
	seen := map[Remark]bool{}
	return slices.DeleteFunc(remarks, func(remark Remark) bool {
		repeated := seen[remark]
		seen[remark] = true
		return repeated
	})
}

// findManifests looks into lists, and passes over other kinds.
func findManifests(object *value) (manifests []*value) {
	// Paths begin at the object.
	object.parent = nil
	items := object.children
	switch object.kind {
	case absent:
		return nil
	case scalar:
		object.is(mapping, "an object with apiVersion and kind")
		return nil
	case mapping:
		kind, version := object.get("kind"), object.get("apiVersion")
		ours, cluster := strings.HasPrefix(version.word(), group), strings.EqualFold(kind.word(), "postgresql")
		switch {
		case strings.HasSuffix(kind.word(), "List") && object.get("items").kind != scalar:
			items = object.get("items").items()
		case ours && cluster && version.word() == group+"/v1":
			return []*value{object}
		case cluster && (ours || !version.given()):
			version.refuse("must be %s/v1", group)
			return nil
		case ours && !kind.given():
			kind.required()
			return nil
		default:
			object.note("passing over %s", describeOther(kind.word()))
			return nil
		}
	}
	for _, item := range items {
		manifests = append(manifests, findManifests(item)...)
	}
	return manifests
}

func describeOther(kind string) string {
	switch kind {
	case "":
		return "a document without a kind"
	case "OperatorConfiguration":
		return "an OperatorConfiguration; " +
			"set its backups, default resources, sidecars and infrastructure roles in each resource"
	case "PostgresTeam":
		return "a PostgresTeam; declare its members in spec.users"
	}
	return "an object of kind " + shown(kind)
}
