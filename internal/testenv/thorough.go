package testenv

import "os"

// Thorough asks the few tests that sweep through many cases to try every one. Otherwise they
// try a fixed sample, which keeps `go test ./...` quick. .ci/run always sets it.
var Thorough = os.Getenv("COPPICE_TEST_THOROUGH") != ""
