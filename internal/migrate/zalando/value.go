package zalando

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

type kind int

const (
	absent kind = iota
	scalar
	sequence
	mapping
)

// value is a part of a manifest. It knows its place, and whether it has been
// read, so that nothing is left out unnoticed. A null is absent. Reading one in
// the wrong shape records a fault, and gives the zero value.
type value struct {
	remarks *remarks
	kind    kind
	// scalar is the text as it was written.
	scalar   string
	children []*value
	byKey    map[string]*value

	parent *value
	key    string
	line   int
	// read means that the conversion has looked at the value.
	read bool
	// handled means that the value has been dealt with as a whole. Nothing more is said of it or of its children.
	handled bool
}

func (v *value) path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.kind == sequence:
		return v.parent.path() + "[" + v.key + "]"
	}
	return strings.TrimPrefix(v.parent.path()+"."+shown(v.key), ".")
}

func (v *value) remark(format string, args []any) Remark {
	return Remark{Line: v.line, Field: v.path(), Text: fmt.Sprintf(format, args...)}
}

// note tells the user something of a value.
func (v *value) note(format string, args ...any) {
	v.remarks.notes = append(v.remarks.notes, v.remark(format, args))
}

// skip tells the user what to do in place of a value that is not carried over, if it is there.
func (v *value) skip(format string, args ...any) {
	v.read, v.handled = true, true
	if v.given() {
		v.note("not carried over: "+format, args...)
	}
}

// refuse records the first fault of a value.
func (v *value) refuse(format string, args ...any) {
	if !v.handled && len(v.remarks.faults) < mostFaults {
		v.remarks.faults = append(v.remarks.faults, v.remark(format, args))
	}
	v.read, v.handled = true, true
}

func (v *value) given() bool { return v.kind != absent }

// is tells whether the value is of a kind, and refuses one that is given and is of another.
func (v *value) is(want kind, what string) bool {
	v.read = true
	switch {
	case v.kind == want || !v.given():
	case placeholder.MatchString(v.scalar):
		v.refuse(unrendered)
	default:
		v.refuse("must be %s", what)
	}
	return v.kind == want
}

// get gives a mapping's entry, which is absent and on the mapping's line if there is none.
func (v *value) get(key string) *value {
	child := &value{remarks: v.remarks, parent: v, key: key, line: v.line}
	if v.is(mapping, "a mapping") && v.byKey[key] != nil {
		child = v.byKey[key]
	}
	child.read = true
	return child
}

// either prefers a field's present name to its old one.
func (v *value) either(name, old string) *value {
	if !v.get(name).given() {
		return v.get(old)
	}
	v.get(old).skip("it is the old name of %s, which is given too", name)
	return v.get(name)
}

// entries are a mapping's, by key.
func (v *value) entries() []*value {
	if !v.is(mapping, "a mapping") {
		return nil
	}
	for _, child := range v.children {
		child.read = true
		if placeholder.MatchString(child.key) {
			child.refuse(unrendered)
		}
	}
	return slices.SortedFunc(slices.Values(v.children), func(a, b *value) int { return strings.Compare(a.key, b.key) })
}

// items are a list's, less its nulls. Text by itself is a list of one.
func (v *value) items() (items []*value) {
	v.read = true
	if v.kind == scalar {
		return []*value{v}
	}
	if v.is(sequence, "a list") {
		for _, child := range v.children {
			child.read = true
			if child.given() {
				items = append(items, child)
			}
		}
	}
	return items
}

var (
	placeholder = regexp.MustCompile(`\{\{.*\}\}|\{%.*%\}|\$\{[^}]*\}`)
	helmValue   = regexp.MustCompile(`\{\{[^}]*\.(Values|Release|Chart)\b`)
	// A longer exponent would take too long to reckon with.
	quantityForm = regexp.MustCompile(`^\+?[0-9.]{1,20}([a-zA-Z]{0,2}|[eE][+]?[0-9]{1,2})$`)
)

// freeText may be a script, or another program's template.
func (v *value) freeText() string {
	if v.is(scalar, "text or a number") && helmValue.MatchString(v.scalar) {
		v.refuse(unrendered)
	}
	return v.scalar
}

func (v *value) text() string {
	if placeholder.MatchString(v.freeText()) {
		v.refuse(unrendered)
	}
	return v.scalar
}

// word is text in which spaces around it mean nothing.
func (v *value) word() string { return strings.TrimSpace(v.text()) }

// name is that of another object, or empty.
func (v *value) name() string {
	if name := v.word(); name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		v.refuse("must be an object's name, of lower-case letters, digits, dashes and dots")
	}
	return v.word()
}

// on reads a boolean as kubectl does, and in quotes too.
func (v *value) on() bool {
	switch strings.ToLower(v.word()) {
	case "true", "yes", "on", "y":
		return true
	case "false", "no", "off", "n", "":
	default:
		v.refuse("must be true or false")
	}
	return false
}

func (v *value) integer(least, most int64) int64 {
	if !v.given() {
		return 0
	}
	number, err := strconv.ParseInt(strings.TrimSuffix(v.word(), ".0"), 0, 64)
	if err != nil || number < least || number > most {
		v.refuse("must be a whole number from %d to %d", least, most)
		return least
	}
	return number
}

// count is a number of things.
func (v *value) count() int32 { return int32(v.integer(0, math.MaxInt32)) }

func (v *value) quantity() resource.Quantity {
	if quantityForm.MatchString(v.word()) {
		if quantity, err := resource.ParseQuantity(v.word()); err == nil {
			return quantity
		}
	}
	v.refuse("must be a quantity such as 500m, 2 or 10Gi")
	return resource.Quantity{}
}

// required refuses an absent value.
func (v *value) required() *value {
	if !v.given() && (v.parent.kind == mapping || !v.parent.given()) {
		v.refuse("is required; if the file is a patch, import the manifest that results from it")
	}
	return v
}

// pairs reads labels or annotations.
func (v *value) pairs() map[string]string {
	pairs := map[string]string{}
	for _, entry := range v.entries() {
		pairs[entry.key] = entry.freeText()
	}
	return pairs
}
