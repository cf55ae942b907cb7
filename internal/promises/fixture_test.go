package promises

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

// fixture is what one release stored.
type fixture struct {
	// file is an archive of Coppice's own files.
	file string
	// gitsPart is a script that makes the repositories around them, from "origin".
	gitsPart string
}

// fixtures has one for each release.
var fixtures = []fixture{version1, version2}

// The fixed dates give the commit that the fixtures name.
const makeOrigin = `
export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00:00Z
git init -q --object-format=sha1 origin; cd origin; echo hello >README.md; git add .; git commit -qm Start; cd ..
`

// stored is a machine as an earlier version left it, with one agent running.
type stored struct {
	*World
	app, address string
	// endAgent ends the process that stands for that agent.
	endAgent func()
	// unpacked holds the text of each of the fixture's files, by its full path.
	unpacked map[string]string
}

func unpack(t *testing.T, from fixture) stored {
	w := New(t)
	w.Sh(w.Dir, makeOrigin+from.gitsPart)
	w.Write(w.Path("bin", "tiny"), fmt.Sprintf("#!/bin/sh\nexec '%s' docs\n", Build(t, Module+"/internal/mcptest/probe")))
	Check(t, os.Symlink(Build(t, Module+"/examples/cli"), w.Path("bin", "coppice")))
	Check(t, os.Symlink(Build(t, Module+"/examples/spawner"), w.Path("bin", "spawner")))
	w.Env = w.Env.With("PATH=" + w.Path("bin") + ":" + os.Getenv("PATH"))

	agent := w.Command(w.Dir, "sleep", "600")
	Check(t, agent.Start())
	endAgent := func() {
		_ = agent.Process.Kill() // A test may have ended it already.
		_ = agent.Wait()
	}
	t.Cleanup(endAgent)
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	Check(t, listener.Close())

	fill := strings.NewReplacer(
		"@WORK@", w.Dir,
		"@CACHE@", w.Env.CacheDir(),
		"@CONFIG@", w.Env.ConfigDir(),
		"@HOST@", "elsewhere",
		"@PID@", fmt.Sprint(agent.Process.Pid),
		"@START@", Must(proc.Identify(agent.Process.Pid)).Start,
		"@PORT@", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port),
		"@FOLDER@", folderID(w.Path("half")),
		"@ROOT_HASH@", fmt.Sprintf("%.12x", sha256.Sum256([]byte(w.Path("app")))),
	)
	unpacked := map[string]string{}
	for _, file := range Must(txtar.ParseFile(from.file)).Files {
		path := layout.From(w.Dir, fill.Replace(file.Name))
		unpacked[path] = fill.Replace(string(file.Data))
		Check(t, state.WriteFile(path, []byte(unpacked[path])))
	}
	t.Cleanup(func() {
		w.Sh(w.Dir, "coppice gateway stop")
		w.AwaitBackgroundWork()
	})
	return stored{World: w, app: w.Path("app"), address: "http://" + listener.Addr().String(), endAgent: endAgent, unpacked: unpacked}
}

// folderID is how the journal of a setup knows its folder. It is "" if there is none.
func folderID(path string) string {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Ino)
}

// shows runs a script in the project, whose output must have every part.
func (s stored) shows(script string, parts ...string) {
	s.T.Helper()
	Contains(s.T, strings.ReplaceAll(s.Sh(s.app, script), `": `, `":`), parts...) // JSON, indented or not
}

// askGateway sends a request with these members to a server, as the agent with this mark.
func (s stored) askGateway(mark, server, members string) string {
	s.T.Helper()
	body := strings.NewReader(`{"jsonrpc":"2.0","id":1,` + members + `}`)
	request := Must(http.NewRequest(http.MethodPost, s.address+"/"+server, body))
	request.Header = http.Header{"Authorization": {"Bearer " + mark + ".EXAMPLE"}, "Content-Type": {"application/json"}}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	Check(s.T, err)
	defer response.Body.Close()
	return string(Must(io.ReadAll(response.Body)))
}
