package coppice_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// A mistake in a lazy pattern would otherwise show only when a user's input reached it.
func TestEveryLazyPatternCompiles(t *testing.T) {
	var paths []string
	for _, pkg := range ourPackages() {
		for _, name := range pkg.GoFiles {
			paths = append(paths, filepath.Join(pkg.Dir, name))
		}
	}
	patterns := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		Check(t, err)
		for node := range ast.Preorder(file) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall || types.ExprString(call.Fun) != "lazy.Regexp" {
				continue
			}
			patterns++
			if _, err := regexp.Compile(joinedLiterals(t, call.Args[0])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
	if patterns == 0 {
		t.Error("no pattern was found")
	}
}

// joinedLiterals returns the value of a string literal, or of a sum of them.
func joinedLiterals(t *testing.T, sum ast.Expr) string {
	var text strings.Builder
	for node := range ast.Preorder(sum) {
		switch part := node.(type) {
		case *ast.BasicLit:
			text.WriteString(Must(strconv.Unquote(part.Value)))
		case *ast.Ident:
			t.Errorf("a pattern uses %s, and so cannot be checked", part.Name)
		}
	}
	return text.String()
}
