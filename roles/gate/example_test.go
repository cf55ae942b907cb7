package gate_test

import (
	"fmt"
	"log"

	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
)

func ExampleCheck() {
	witness := roles.Snapshot{Agent: roles.Agent{Role: "witness"}} // under the preset
	decision, err := gate.Check(witness, []byte(`{"tool_name": "mcp__playwright__browser_click"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.Allowed, decision.Reason)
	// Output: false role "witness" allows filesystem, not playwright
}
