package fleet

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace"
)

// A home that is upgraded must find the tickets that it has lent, and their parcels.
func TestStoredNamesAndParcelsOpen(t *testing.T) {
	stored := map[string]string{}
	for _, file := range Must(txtar.ParseFile("../../internal/promises/testdata/v2.txtar")).Files {
		stored[file.Name] = strings.TrimSpace(string(file.Data))
	}
	w, ctx := New(t), t.Context()
	origin, clone := w.Clone()
	w.Write(clone+"/.git/coppice/fleet.json", stored["app/.git/coppice/fleet.json"])
	home := Must(Open(ctx, Must(workspace.Open(ctx, clone, &workspace.Options{Env: w.Env})), nil, nil))
	job := loanJob{Board: home.names.Board, Ticket: "v5cwvqyb", Loan: "bwq6e43kz7"}

	for _, attempt := range []int{asLent, 1} {
		name := strconv.Itoa(attempt)
		text := stored["parcels/"+name+"/ticket.json"]
		w.Commit(origin, "ticket.json", text)
		w.Git(origin, "update-ref", "refs/coppice/fleet/ow2on4mhre/v5cwvqyb/bwq6e43kz7/"+name, "HEAD")

		received, err := home.remote.receive(ctx, job, attempt)
		Check(t, err)
		encoded := Must(json.Marshal(received))
		Equal(t, gjson.ParseBytes(encoded).Value(), gjson.Get(text, "ticket").Value())
	}
}
