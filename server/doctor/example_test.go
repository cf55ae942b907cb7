package doctor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/doctor"
	"github.com/coppice/coppice/worktree/workspace"
)

func ExampleExplain() {
	defer testenv.EnterProject()()
	ctx := context.Background()
	project, err := workspace.Open(ctx, ".", nil)
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Current(ctx)
	if err != nil {
		log.Fatal(err)
	}
	servers, err := doctor.Explain(ctx, project, wt, &doctor.Options{Role: "witness"})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range servers {
		fmt.Println(s.Name, s.Given, s.Decision.Reason)
	}
	// Output:
	// filesystem true role "witness" allows filesystem
	// playwright false role "witness" allows filesystem, not playwright
}
