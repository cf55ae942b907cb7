package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

// storedAs gives each state.Format the end of its files' paths in the fixtures. The
// last two are types that are stored without one.
var storedAs = map[string]string{
	"internal/agents.backlinkFormat":     "launches/*/agent.json",
	"internal/agents.ownerFormat":        "launches/*/owner.json",
	"internal/agents.recordFormat":       "sessions/*.json",
	"internal/carryover.savedFormat":     "clients/saved.json",
	"internal/carryover.watchFormat":     "copies/*/watch.json",
	"internal/environ.replacedFormat":    "launches/*/environment.json",
	"internal/journal.queueFormat":       "*.d/queue.json",
	"internal/journal.statusFormat":      "*.d/status.json",
	"internal/keeper.planFormat":         "launches/*/keeper.json",
	"internal/layout.OriginFormat":       "origin.json",
	"internal/layout.mainNoteFormat":     "main.json",
	"internal/leases.Format":             "leases/*.json",
	"internal/provision.ledgerFormat":    "provisioned.json",
	"roles.grantsFormat":                 "grants.json",
	"roles.snapshotFormat":               "policy.json",
	"server/fleet.namesFormat":           "fleet.json",
	"server/gateway.addressFormat":       "gateway/address.json",
	"server/gateway.catalogueFormat":     "catalogue/*.json",
	"server/gateway.recordFormat":        "agents/*.json",
	"server/gateway.subscriptionsFormat": "subscriptions/*.json",
	"server/sessions.bookmarkFormat":     "bookmarks/*.json",
	"server/sessions.optionsFormat":      "*.d/options.json",
	"server/sessions.shownFormat":        "*.d/shown.json",
	"server/tickets.handoverFormat":      "handover.json",
	"server/tickets.sightingFormat":      "sightings/*.json",
	"server/tickets.ticketFormat":        "tickets/*.json",
	"worktree.fillFailureFormat":         "pool/failure.json",
	"worktree.jobFormat":                 "jobs/*.json",
	"worktree.journalFormat":             ".coppice-setup.json",
	"worktree.lastFetchFormat":           "fetch.json",
	"worktree.placeFormat":               "places/*.json",
	"worktree.recordFormat":              "record.json",
	"worktree.slotFormat":                "ready/*/slot.json",
	"worktree.trashEntryFormat":          "trash/*/entry.json",
	"worktree.warmSlotFormat":            "{warm,template}/*/slot.json",
	"worktree.warmthFormat":              "warm.json",
	"worktree/workspace.approvalsFormat": "trust/*.json",

	"internal/journal.Event": "events/v1/*.jsonl",
	"server/fleet.parcel":    "parcels/*/ticket.json",
}

// No fixture has a value for every field, and no command shows them all. So this reads
// each format's fields from its Go type. Most of those types are not exported, and a
// test inside each package would have that package compiled twice.
func TestEachFormatHasAFixtureAndKeepsItsFields(t *testing.T) {
	t.Parallel()
	declared := storedTypes(t)
	for name := range storedAs {
		if declared[name] == nil {
			t.Errorf("%s has gone. If it was only renamed, rename it in storedAs", name)
		}
	}
	var lines []string
	for name, stored := range declared {
		pattern := storedAs[name]
		examples := examplesOf(pattern)
		if len(examples) == 0 {
			t.Errorf("%s has no fixture. docs/formats.md says how to add one", name)
			continue
		}
		fields := map[string]string{}
		addFields(fields, "", stored)
		for _, example := range examples {
			for _, path := range strayValues(fields, "", example) {
				t.Errorf("a fixture has %s in %s, which %s would lose", path, pattern, name)
			}
		}
		for path, kind := range fields {
			if path != "" {
				lines = append(lines, pattern+" "+path+" "+kind)
			}
		}
	}
	checkRecorded(t, "testdata/fields.txt", lines)
}

// storedTypes finds each state.Format in the module, and returns the types that they store.
func storedTypes(t *testing.T) map[string]types.Type {
	found := map[string]types.Type{}
	config := types.Config{Importer: newImporter(), IgnoreFuncBodies: true}
	for path, listed := range Must(listPackages()) {
		short, isOurs := strings.CutPrefix(path, Module+"/")
		if !isOurs {
			continue
		}
		literals := countFormats(listed)
		if literals == 0 {
			continue
		}
		scope := typeCheck(t, config, listed).Scope()
		variables := 0
		for _, member := range scope.Names() {
			name := short + "." + member
			object := scope.Lookup(member)
			if strings.HasPrefix(object.Type().String(), Module+"/internal/state.Format[") {
				found[name] = object.Type().(*types.Named).TypeArgs().At(0)
				variables++
			} else if storedAs[name] != "" {
				found[name] = object.Type()
			}
		}
		if variables < literals {
			t.Errorf("%s has a state.Format that is no variable of the package, so no fixture can be given to it", short)
		}
	}
	return found
}

func countFormats(listed listedPackage) (count int) {
	for _, name := range listed.GoFiles {
		source := Must(os.ReadFile(filepath.Join(listed.Dir, name)))
		count += strings.Count(string(source), "state.Format[")
	}
	return count
}

func typeCheck(t *testing.T, config types.Config, listed listedPackage) *types.Package {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range listed.GoFiles {
		files = append(files, Must(parser.ParseFile(positions, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)))
	}
	checked, err := config.Check(listed.ImportPath, positions, files, nil)
	Check(t, err)
	return checked
}

var placeholder = regexp.MustCompile(`@[A-Z_]+@`)

// examplesOf returns the JSON in the fixtures' files whose paths end as pattern says.
func examplesOf(pattern string) (examples []gjson.Result) {
	toRegexp := strings.NewReplacer(".", `\.`, "*", "[^/]*", "{", "(", ",", "|", "}", ")")
	wanted := regexp.MustCompile("(^|/)" + toRegexp.Replace(pattern) + "$")
	for _, release := range fixtures {
		for _, file := range Must(txtar.ParseFile(release.file)).Files {
			if !wanted.MatchString(file.Name) {
				continue
			}
			// A digit does for a number and inside a string.
			for line := range strings.Lines(placeholder.ReplaceAllString(string(file.Data), "1")) {
				examples = append(examples, gjson.Parse(line))
			}
		}
	}
	return examples
}

// The kinds of field that have parts.
const (
	objectKind = "object"
	mapKind    = "map"
	listKind   = "list"
)

// addFields notes the kind of a value at path, and of each of its parts, under the names
// that encoding/json gives them. A part of a map or a list has the path "path.*".
func addFields(fields map[string]string, path string, of types.Type) {
	if pointer, ok := of.Underlying().(*types.Pointer); ok {
		of = pointer.Elem()
	}
	if hasOwnEncoding(of) {
		fields[path] = types.TypeString(of, (*types.Package).Name)
		return
	}
	switch shape := of.Underlying().(type) {
	case *types.Struct:
		fields[path] = objectKind
		addStructFields(fields, path, shape)
	case *types.Map:
		fields[path] = mapKind
		addFields(fields, path+".*", shape.Elem())
	case *types.Slice:
		fields[path] = listKind
		addFields(fields, path+".*", shape.Elem())
	default:
		fields[path] = shape.String()
	}
}

func addStructFields(fields map[string]string, path string, shape *types.Struct) {
	for i := range shape.NumFields() {
		field := shape.Field(i)
		key, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
		switch {
		case key == "" && field.Embedded():
			addFields(fields, path, field.Type())
		case key == "-" || !field.Exported():
		case key == "":
			addFields(fields, path+"."+field.Name(), field.Type())
		default:
			addFields(fields, path+"."+key, field.Type())
		}
	}
}

func hasOwnEncoding(of types.Type) bool {
	methods := types.NewMethodSet(types.NewPointer(of))
	return methods.Lookup(nil, "UnmarshalJSON") != nil || methods.Lookup(nil, "UnmarshalText") != nil
}

// strayValues returns the paths within value for which there is no field.
func strayValues(fields map[string]string, path string, value gjson.Result) (stray []string) {
	kind := fields[path]
	switch kind {
	case "":
		// A format adds the version itself. The first release stored a session's memory
		// and its count of processes, though both were always zero.
		if path != ".version" && value.Raw != "0" {
			stray = append(stray, path)
		}
	case objectKind:
		for key, part := range value.Map() {
			stray = append(stray, strayValues(fields, path+"."+key, part)...)
		}
	case mapKind, listKind:
		for _, part := range value.Get("@values").Array() {
			stray = append(stray, strayValues(fields, path+".*", part)...)
		}
	}
	return stray
}
