package ha

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These tests hold the arrangement that doc.go describes. They go by syntax alone, so
// they do not follow a pointer that a method has copied into a variable.

// sourceMethod is what a method of this package does through its receiver.
type sourceMethod struct {
	receiver string
	name     string
	returns  bool
	// assigns holds the paths that it assigns to, such as ["plan", "Kill"].
	assigns [][]string
	// calls holds the names of the methods that it calls.
	calls []string
}

// pathFrom gives the fields by which an expression leads from a variable, or nil if it does not.
func pathFrom(variable string, expression ast.Expr) []string {
	switch e := expression.(type) {
	case *ast.Ident:
		if e.Name == variable {
			return []string{}
		}
	case *ast.SelectorExpr:
		if path := pathFrom(variable, e.X); path != nil {
			return append(path, e.Sel.Name)
		}
	case *ast.IndexExpr:
		return pathFrom(variable, e.X)
	case *ast.StarExpr:
		return pathFrom(variable, e.X)
	}
	return nil
}

func readMethod(function *ast.FuncDecl) sourceMethod {
	receiver := function.Recv.List[0]
	receiverType := receiver.Type
	if pointer, ok := receiverType.(*ast.StarExpr); ok {
		receiverType = pointer.X
	}
	method := sourceMethod{
		receiver: receiverType.(*ast.Ident).Name,
		name:     function.Name.Name,
		returns:  function.Type.Results != nil,
	}
	variable := receiver.Names[0].Name
	ast.Inspect(function.Body, func(node ast.Node) bool {
		var targets []ast.Expr
		switch n := node.(type) {
		case *ast.AssignStmt:
			targets = n.Lhs
		case *ast.IncDecStmt:
			targets = []ast.Expr{n.X}
		case *ast.CallExpr:
			if path := pathFrom(variable, n.Fun); len(path) > 0 {
				method.calls = append(method.calls, path[len(path)-1])
			}
		}
		for _, target := range targets {
			if path := pathFrom(variable, target); len(path) > 0 {
				method.assigns = append(method.assigns, path)
			}
		}
		return true
	})
	return method
}

// readPackage gives all methods, and for each struct the fields that it declares by value.
func readPackage(t *testing.T) (methods []sourceMethod, ownFields map[string][]string) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	ownFields = map[string][]string{}
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(parsed) {
			if function, ok := node.(*ast.FuncDecl); ok && function.Recv != nil {
				methods = append(methods, readMethod(function))
			}
			if declared, ok := node.(*ast.TypeSpec); ok {
				ownFields[declared.Name.Name] = valueFields(declared.Type)
			}
		}
	}
	return methods, ownFields
}

func valueFields(declared ast.Expr) []string {
	structure, ok := declared.(*ast.StructType)
	if !ok {
		return nil
	}
	var names []string
	for _, field := range structure.Fields.List {
		if _, shared := field.Type.(*ast.StarExpr); shared {
			continue
		}
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
	}
	return names
}

func TestQuestionsDoNotAct(t *testing.T) {
	methods, _ := readPackage(t)
	acts := map[string]bool{}
	for _, method := range methods {
		if !method.returns || strings.HasPrefix(method.name, "try") {
			acts[method.name] = true
		}
	}
	// An iterator returns nothing, and changes nothing either.
	delete(acts, "usable")

	for _, method := range methods {
		isEvent := token.IsExported(method.name) && (method.receiver == "Machine" || method.receiver == "Guard")
		if isEvent || acts[method.name] && method.receiver != "view" {
			continue
		}
		if len(method.assigns) > 0 {
			t.Errorf("%s.%s is a question, and assigns to %v", method.receiver, method.name, method.assigns)
		}
		for _, called := range method.calls {
			if acts[called] {
				t.Errorf("%s.%s is a question, and calls %s", method.receiver, method.name, called)
			}
		}
	}
}

func TestARoleAssignsOnlyToItsOwnFields(t *testing.T) {
	methods, ownFields := readPackage(t)
	for _, method := range methods {
		for _, path := range method.assigns {
			if strings.HasSuffix(method.receiver, "Role") && !slices.Contains(ownFields[method.receiver], path[0]) {
				t.Errorf("%s.%s assigns to %v", method.receiver, method.name, path)
			}
		}
	}
}

func TestKillIsDecidedOnce(t *testing.T) {
	methods, _ := readPackage(t)
	var places []string
	for _, method := range methods {
		for _, path := range method.assigns {
			if path[len(path)-1] == "Kill" {
				places = append(places, method.name)
			}
		}
	}
	if len(places) != 1 {
		t.Errorf("Plan.Kill is set in %v", places)
	}
}
