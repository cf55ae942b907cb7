package worktreetools_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
)

// A real server is given os.Stdin and os.Stdout.
func Example() {
	defer testenv.EnterProject()()
	ctx := context.Background()
	repo, err := worktree.Open(ctx, ".", nil)
	if err != nil {
		log.Fatal(err)
	}
	srv := server.New("foreman")
	worktreetools.Add(srv, repo, nil)

	var out strings.Builder
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"worktree_status"}}`
	if err := server.Serve(ctx, srv, strings.NewReader(call), &out); err != nil {
		log.Fatal(err)
	}
	fmt.Println(gjson.Get(out.String(), "result.structuredContent"))
	// Output: {"success":true,"data":{"enabled":false,"worktrees":1,"mainBranch":"main"}}
}
