// Command gate is a pre-tool hook that holds an agent to its role. It reads one
// payload on standard input, and exits 0 to let the call go on or 2 to block it.
//
//	COPPICE_ROLE=witness gate [--config FILE] <payload.json
package main

import (
	"os"

	"github.com/coppice/coppice/roles/gate"
)

func main() {
	os.Exit(gate.Main(os.Args[1:], nil, os.Stdin, os.Stderr))
}
