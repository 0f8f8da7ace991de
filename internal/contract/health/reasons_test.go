package health

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The tests in this file read the module's source, since Go cannot list a type's constants
// and lets a string literal stand for any of them.

// withoutAdvice is the file whose reasons never become a finding.
const withoutAdvice = "internal/contract/health/reasons_without_advice.go"

// reasonTypes are the types of reasons, each with the only package that may spell its constants.
var reasonTypes = map[string]string{
	"Reason":       "internal/contract/health",
	"NoticeReason": "internal/contract/report",
	"ReasonCode":   "pkg/ha",
}

// source is parsed Go files, by their path in the module.
type source struct {
	positions *token.FileSet
	files     map[string]*ast.File
}

func newSource() *source {
	return &source{positions: token.NewFileSet(), files: map[string]*ast.File{}}
}

func (s *source) add(name string, text []byte) (err error) {
	s.files[name], err = parser.ParseFile(s.positions, name, text, parser.SkipObjectResolution)
	return err
}

// productSource reads every Go file of the product, wherever its package is.
func productSource(t *testing.T) *source {
	t.Helper()
	module, s := os.DirFS(moduleRoot(t)), newSource()
	read := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		return s.add(name, text)
	}
	for _, top := range []string{"cmd", "internal", "pkg"} {
		if err := fs.WalkDir(module, top, read); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func moduleRoot(t *testing.T) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("there is no go.mod above this package")
	return ""
}

// lastName gives Reason for both Reason and health.Reason, and nothing for what is no name.
func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

func isReasonType(e ast.Expr) bool { return reasonTypes[lastName(e)] != "" }

var camelCase = regexp.MustCompile(`^([A-Z][a-z0-9]*)+$`)

// wordOf gives the text of a string literal that has the shape of a reason, and else nothing.
func wordOf(node ast.Node) string {
	literal, ok := node.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // the parser has accepted it
	return camelCase.FindString(text)
}

// declaredReasons gives the file in which each reason is spelled as a constant of a reason type.
func (s *source) declaredReasons() map[Reason]string {
	declared := map[Reason]string{}
	for name, file := range s.files {
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || !isReasonType(spec.Type) {
				continue
			}
			for _, value := range spec.Values {
				if word := wordOf(value); word != "" {
					declared[Reason(word)] = name
				}
			}
		}
	}
	return declared
}

// takersOfReasons names the functions that have a parameter of a reason type.
func (s *source) takersOfReasons() map[string]bool {
	takers := map[string]bool{}
	isReason := func(parameter *ast.Field) bool { return isReasonType(parameter.Type) }
	for _, file := range s.files {
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if ok && slices.ContainsFunc(function.Type.Params.List, isReason) {
				takers[function.Name.Name] = true
			}
		}
	}
	return takers
}

// bareReasons lists the string literals that spell a known reason, or stand where a reason belongs.
func (s *source) bareReasons() (found []string) {
	declared, takers := s.declaredReasons(), s.takersOfReasons()
	for name, file := range s.files {
		ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
			word := wordOf(node)
			if word == "" {
				return true
			}
			parent := stack[len(stack)-1]
			_, known := declared[Reason(word)]
			if (known || takesAReason(parent, takers)) && !maySpell(name, parent) {
				found = append(found, fmt.Sprintf("%s: %q", s.positions.Position(node.Pos()), word))
			}
			return true
		})
	}
	slices.Sort(found)
	return found
}

// takesAReason reports whether a literal directly below a node is used as a reason.
func takesAReason(parent ast.Node, takers map[string]bool) bool {
	isReasonField := func(e ast.Expr) bool { return lastName(e) == "Reason" }
	switch parent := parent.(type) {
	case *ast.CallExpr:
		return isReasonType(parent.Fun) || takers[lastName(parent.Fun)]
	case *ast.KeyValueExpr:
		return isReasonField(parent.Key)
	case *ast.BinaryExpr:
		return isReasonField(parent.X) || isReasonField(parent.Y)
	case *ast.AssignStmt:
		return slices.ContainsFunc(parent.Lhs, isReasonField)
	case *ast.CompositeLit:
		return lastName(parent.Type) == "Cause"
	}
	return false
}

// maySpell allows a reason's own constant. It also allows a constant of another kind that
// happens to have the same text, such as the phase Hibernated or the condition Stalled.
func maySpell(file string, parent ast.Node) bool {
	spec, ok := parent.(*ast.ValueSpec)
	switch {
	case !ok:
		return false
	case isReasonType(spec.Type):
		// Package report also spells the one reason of a member that the protocol does not give.
		home := path.Dir(file)
		return home == reasonTypes[lastName(spec.Type)] || home == reasonTypes["NoticeReason"]
	}
	return spec.Type != nil || strings.HasPrefix(spec.Names[0].Name, "Condition")
}

func TestEveryReasonHasACauseAndANextStep(t *testing.T) {
	declared := productSource(t).declaredReasons()
	for reason, file := range declared {
		found := lookUp(reason)
		if file != withoutAdvice && (found.cause == "" || found.next == "") {
			t.Errorf("%s of %s has no advice; if only an event has it, move it to %s", reason, file, withoutAdvice)
		}
	}
	// The search must have found every reason that has advice, so it cannot pass by finding nothing.
	advised := slices.Concat(reasonsOf(adviceOnReasons), reasonsOf(adviceOnProtocol), reasonsOf(adviceOnNotices))
	for _, reason := range advised {
		if declared[reason] == "" {
			t.Errorf("%s has advice, and its constant was not found", reason)
		}
	}
}

func reasonsOf[R ~string](table map[R]advice) (reasons []Reason) {
	for reason := range table {
		reasons = append(reasons, Reason(reason))
	}
	return reasons
}

func TestNoReasonIsABareString(t *testing.T) {
	for _, place := range productSource(t).bareReasons() {
		t.Errorf("%s: use the reason's constant, or add one to reasons.go", place)
	}
}

func TestBareReasonsAreFound(t *testing.T) {
	const home = `package health
		const ReasonKnown Reason = "Known"
		func obstruct(reason Reason, message string) {}`
	for code, bare := range map[string]bool{
		`use("Known")`:                          true,
		`const reason = "Known"`:                true,
		`const reason health.Reason = "New"`:    true,
		`use(health.Reason("New"))`:             true,
		`obstruct("New", "a sentence")`:         true,
		`use(report.Notice{Reason: "New"})`:     true,
		`use(health.Cause{"New", "sentence"})`:  true,
		`use(finding.Reason == "New")`:          true,
		`self.Reason = "New"`:                   true,
		`obstruct(health.ReasonKnown, "words")`: false,
		`const PhaseKnown Phase = "Known"`:      false,
		`use(finding.Reason == "")`:             false,
		`use("Secret")`:                         false,
	} {
		s := newSource()
		for name, text := range map[string]string{
			"internal/contract/health/reasons.go": home,
			"pkg/cluster/other.go":                "package cluster; func f() { " + code + " }",
		} {
			if err := s.add(name, []byte(text)); err != nil {
				t.Fatal(err)
			}
		}
		if found := s.bareReasons(); bare != (len(found) > 0) {
			t.Errorf("in %s, found %q", code, found)
		}
	}
}
