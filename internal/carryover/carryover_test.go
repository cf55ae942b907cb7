package carryover_test

import (
	"os"
	"testing"

	"github.com/coppice/coppice/internal/carryover"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

type fixture struct {
	*World
	store    carryover.Store
	original string
}

func newFixture(t *testing.T, usersText string) fixture {
	w := New(t)
	f := fixture{World: w, store: carryover.Store(w.Path("store")), original: w.Path("home", "config.toml")}
	f.Write(f.original, usersText)
	return f
}

// launch makes a copy with the given text, and returns where the client finds it.
func (f fixture) launch(name, text string) string {
	path := f.Path(name, "config.toml")
	Check(f.T, f.store.Write(carryover.Copy{Original: f.original, Path: path, Keys: []string{"model", "tui.*"}}, []byte(text)))
	return path
}

func (f fixture) save(path, text string) { Check(f.T, os.WriteFile(path, []byte(text), 0o600)) }

// next returns the text that the next launch would start from.
func (f fixture) next() string {
	Check(f.T, f.store.Collect(f.T.Context()))
	return string(Must(f.store.Overlay(f.original, []byte(f.Read(f.original)))))
}

func TestOnlyTheClientsChangesToListedKeysOutliveTheLaunch(t *testing.T) {
	const users = "model = 'old'\n[tui]\ngone = 1\n"
	f := newFixture(t, users)
	path := f.launch("a", users+"launchs = 1\n")
	f.save(path, "model = 'new'\nnotify = ['x']\n[tui]\nlaunchs = 1\n")
	Check(t, os.RemoveAll(f.Path("a")))

	Contains(t, f.next(), `model = "new"`)
	Lacks(t, f.next(), "gone", "launchs", "notify")
	Equal(t, f.Read(f.original), users)
	Equal(t, len(state.Names(f.Path("store", "copies"), "")), 0)
}

func TestLaunchesAtTheSameTimeKeepEachOthersChanges(t *testing.T) {
	f := newFixture(t, "")
	first := f.launch("a", "")
	second := f.launch("b", "")
	f.save(first, "model = 'first'\n")
	f.save(second, "[tui]\ntheme = 'second'\n")
	Contains(t, f.next(), "first", "second")

	f.save(second, "model = 'later'\n")
	f.save(first, "model = 'half of a wri")
	Contains(t, f.next(), "later")
	Equal(t, f.Read(second), "model = 'later'\n")
}

func TestTheUsersLaterChangeEndsASavedOne(t *testing.T) {
	f := newFixture(t, "model = 'old'\n")
	f.save(f.launch("a", "model = 'old'\n"), "model = 'saved'\n")
	Contains(t, f.next(), "saved")
	for _, users := range []string{"model = 'mine'\n", "model = 'old'\n"} {
		f.Write(f.original, users)
		Equal(t, f.next(), users)
	}
}

func TestADamagedStoreCostsOnlyTheSavedSettings(t *testing.T) {
	f := newFixture(t, "model = 'old'\n")
	f.Write(f.Path("store", "saved.json"), `{"version": 1, "chan`)
	Equal(t, f.next(), "model = 'old'\n")
}

func TestVersion1OfSavedSettingsOpens(t *testing.T) {
	f := newFixture(t, "model = 'old'\n")
	f.Write(f.Path("store", "saved.json"), `{"version": 1, "changes": [
		{"original": "`+f.original+`", "saved": {"path": ["model"], "value": "\"new\""}, "replaces": "\"old\""}]}`)
	Contains(t, f.next(), `model = "new"`)
}
