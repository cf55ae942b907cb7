package promises

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

var record = flag.Bool("record", false, "add what is new to testdata/surface.txt and testdata/fields.txt")

func TestMain(m *testing.M) { Main(m) }

func TestNothingReleasedHasChanged(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Repo("app")
	coppice, spawner := Build(t, Module+"/examples/cli"), Build(t, Module+"/examples/spawner")
	w.Write(w.Path("app", ".coppice.json"), `{"mcp": {"gateway": true}}`)
	now := slices.Concat(goAPI(t), commands(w, coppice, "coppice"), commands(w, spawner, "spawner"),
		tools(w, coppice, "coppice", "mcp start --landing --grants"), tools(w, spawner, "spawner", "mcp --grants"), tools(w, spawner, "spawner", "mcp --ticket x"),
		fields("setting", gjson.Parse(w.Read("../../coppice.schema.json"))))
	checkRecorded(t, "testdata/surface.txt", now)
}

// checkRecorded compares the lines of today with those in a file. Recording only adds
// lines, so a break cannot be recorded away.
func checkRecorded(t *testing.T, file string, now []string) {
	t.Helper()
	slices.Sort(now)
	released := strings.FieldsFunc(string(Must(os.ReadFile(file))), func(r rune) bool { return r == '\n' })
	if *record {
		released = slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, now))))
		Check(t, os.WriteFile(file, []byte(strings.Join(released, "\n")+"\n"), 0o644))
	}
	for _, line := range released {
		if !slices.Contains(now, line) {
			t.Errorf("released, and now changed or gone: %s", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(released, line) {
			t.Errorf("new, so run `go test ./internal/promises -record`: %s", line)
		}
	}
}

var flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)

func commands(w *World, program string, words ...string) []string {
	name := "command " + strings.Join(words, " ")
	lines := []string{name}
	// This form of help also reaches a command that parses its own flags.
	own, _, _ := strings.Cut(w.Run(w.Dir, program, append([]string{"help"}, words[1:]...)...), "Global Flags:")
	usage, flags, _ := strings.Cut(own, "\nFlags:")
	for _, match := range flagInHelp.FindAllStringSubmatch(flags, -1) {
		for _, flag := range match[1:] {
			if flag != "" && match[2] != "--help" {
				lines = append(lines, name+" "+flag)
			}
		}
	}
	if !strings.Contains(usage, "[command]") {
		return lines
	}
	for line := range strings.Lines(w.Run(w.Dir, program, slices.Concat([]string{"__complete"}, words[1:], []string{""})...)) {
		if child, _, isCommand := strings.Cut(line, "\t"); isCommand && child != "help" && child != "completion" {
			lines = append(lines, commands(w, program, append(slices.Clone(words), child)...)...)
		}
	}
	return lines
}

func tools(w *World, program, name, args string) (lines []string) {
	list := w.Sh(w.Path("app"), `echo '{"jsonrpc":"2.0","method":"tools/list","id":1}' | '`+program+"' "+args)
	for _, tool := range gjson.Get(list, "result.tools").Array() {
		prefix := fmt.Sprintf("tool %s (%s %s)", tool.Get("name").Str, name, args)
		lines = slices.Concat(lines, []string{prefix + " requires " + tool.Get("inputSchema.required").Raw},
			fields(prefix+" takes", tool.Get("inputSchema")), fields(prefix+" returns", tool.Get("outputSchema.properties.data")))
	}
	return lines
}

// fields lists a schema's properties and choices, to any depth.
func fields(prefix string, schema gjson.Result) (lines []string) {
	for _, choice := range schema.Get("enum").Array() {
		lines = append(lines, prefix+" = "+choice.Raw)
	}
	for _, members := range []gjson.Result{schema.Get("properties"), schema.Get(`\$defs`)} {
		for name, member := range members.Map() {
			lines = append(append(lines, prefix+" "+name), fields(prefix+" "+name, member)...)
		}
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if schema.Get(key).IsObject() {
			lines = append(lines, fields(prefix+" *", schema.Get(key))...)
		}
	}
	return lines
}
