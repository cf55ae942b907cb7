package promises

import (
	"bytes"
	"encoding/json"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"sync"

	. "github.com/coppice/coppice/internal/testenv"
)

// listedPackage is what `go list` says of a package.
type listedPackage struct {
	ImportPath string
	Dir        string
	GoFiles    []string
	// Export is the file with its compiled types.
	Export string
}

// listPackages returns this module's packages and all that they import, by path.
var listPackages = sync.OnceValues(func() (map[string]listedPackage, error) {
	out, err := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,GoFiles,Export", Module+"/...").Output()
	if err != nil {
		return nil, err
	}
	packages := map[string]listedPackage{}
	decoder := json.NewDecoder(bytes.NewReader(out))
	for decoder.More() {
		var listed listedPackage
		if err := decoder.Decode(&listed); err != nil {
			return nil, err
		}
		packages[listed.ImportPath] = listed
	}
	return packages, nil
})

// newImporter reads what the compiler has exported. Each test needs its own.
func newImporter() types.Importer {
	packages := Must(listPackages())
	open := func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) }
	return importer.ForCompiler(token.NewFileSet(), "gc", open)
}
