package glob_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/glob"
	. "github.com/coppice/coppice/internal/testenv"
)

func TestMatch(t *testing.T) {
	files := strings.Fields("package.json web/package.json web/src/a.ts patches/one.patch go.sum")
	for pattern, want := range map[string]string{
		"package.json":    "package.json web/package.json",
		"./package.json":  "package.json",
		"/package.json":   "package.json",
		"*/package.json":  "web/package.json",
		"web/**/*.ts":     "web/src/a.ts",
		"patches/":        "patches/one.patch",
		"web":             "web/package.json web/src/a.ts",
		"go.*":            "go.sum",
		".":               strings.Join(files, " "),
		"package.json/no": "",
	} {
		matches := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !glob.Match(pattern, file) })
		Equal(t, pattern+": "+strings.Join(matches, " "), pattern+": "+want)
	}
}
