// Package style checks that the code is written one step to a line.
package style

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const (
	root       = "../../"
	maxColumns = 120
	tab        = "    "
)

// longLines leaves out directives, which cannot be wrapped.
func longLines(source string) []string {
	var found []string
	for index, line := range strings.Split(source, "\n") {
		text := strings.TrimSpace(line)
		directive := strings.HasPrefix(text, "// +") || strings.HasPrefix(text, "//go:")
		columns := utf8.RuneCountInString(strings.ReplaceAll(line, "\t", tab))
		if columns > maxColumns && !directive {
			found = append(found, fmt.Sprintf("%d: the line has %d columns", index+1, columns))
		}
	}
	return found
}

// acts reports whether the statement before a condition does more than declare variables for it.
func acts(init ast.Stmt) bool {
	if init == nil {
		return false
	}
	assignment, ok := init.(*ast.AssignStmt)
	return !ok || assignment.Tok != token.DEFINE
}

func joinsSteps(call *ast.CallExpr) bool {
	if types.ExprString(call.Fun) != "errors.Join" {
		return false
	}
	steps := 0
	for _, argument := range call.Args {
		if _, isCall := argument.(*ast.CallExpr); isCall {
			steps++
		}
	}
	return steps > 1
}

// complaint says how a node packs several steps into one, if it does.
func complaint(node ast.Node) string {
	const hidden = "the condition hides an action"
	switch node := node.(type) {
	case *ast.IfStmt:
		if acts(node.Init) {
			return hidden
		}
	case *ast.SwitchStmt:
		if acts(node.Init) {
			return hidden
		}
	case *ast.AssignStmt:
		if len(node.Rhs) > 2 {
			return "more than two values are assigned at once"
		}
	case *ast.CallExpr:
		if joinsSteps(node) {
			return "errors.Join runs a later step after an earlier one has failed"
		}
	}
	return ""
}

// check gives the faults of a file, each after the number of its line.
func check(t *testing.T, source string) []string {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	if ast.IsGenerated(file) {
		return nil
	}
	found := longLines(source)
	for node := range ast.Preorder(file) {
		if text := complaint(node); text != "" {
			found = append(found, fmt.Sprintf("%d: %s", positions.Position(node.Pos()).Line, text))
		}
	}
	return found
}

func TestTheCodeIsWrittenOut(t *testing.T) {
	for _, path := range goFiles(t) {
		source, err := os.ReadFile(root + path)
		if err != nil {
			t.Fatal(err)
		}
		for _, fault := range check(t, string(source)) {
			t.Errorf("%s:%s", path, fault)
		}
	}
}

func goFiles(t *testing.T) []string {
	var paths []string
	for _, folder := range []string{"cmd", "internal", "manifests", "pkg", "test", "tools"} {
		err := fs.WalkDir(os.DirFS(root), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") {
				paths = append(paths, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Contains(paths, "pkg/ha/doc.go") {
		t.Fatalf("the code is not among %v", paths)
	}
	return paths
}

func TestEachFaultIsFound(t *testing.T) {
	for statement, want := range map[string]int{
		"if err := step(); err != nil {}":       0,
		"_ = errors.Join(err, file.Close())":    0,
		"if err = step(); err != nil {}":        1,
		"switch step(); {}":                     1,
		"a, b, c = 1, 2, 3":                     1,
		"_ = errors.Join(first(), second())":    1,
		"// " + strings.Repeat("x", maxColumns): 1,
	} {
		if found := check(t, "package p\nfunc f() {\n"+statement+"\n}"); len(found) != want {
			t.Errorf("%s gives %v", statement, found)
		}
	}
}
